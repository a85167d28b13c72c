#pragma once

// Affine maps of the plane, and boxes under them. A batch has so few that NumPy would spend its time on the
// calls.

#include <cmath>

namespace feedline::affine {

// A row of a matrix, or a half-plane: it acts on (x, y, 1).
struct Row {
  double x, y, one;
};

struct Map {
  Row rows[3];
};

struct Box {
  double left, top, right, bottom;
};

// As NumPy's, these pass a NaN on.
inline double lesser(double a, double b) { return a < b || std::isnan(a) ? a : b; }
inline double greater(double a, double b) { return a > b || std::isnan(a) ? a : b; }

inline Row times(const Row& row, const Map& map) {
  const auto& [a, b, c] = map.rows;
  return {row.x * a.x + row.y * b.x + row.one * c.x, row.x * a.y + row.y * b.y + row.one * c.y,
          row.x * a.one + row.y * b.one + row.one * c.one};
}

// In closed form, which keeps zeros exact: the renderer's fast paths depend on them.
inline Map inverted(const Map& map) {
  const Row &x = map.rows[0], &y = map.rows[1];
  const double determinant = x.x * y.y - x.y * y.x;
  const auto row = [&](double a, double b) {
    a /= determinant, b /= determinant;
    return Row{a, b, 0 - a * x.one - b * y.one};
  };
  return {{row(y.y, -x.y), row(-y.x, x.x), {0, 0, 1}}};
}

// The smallest box around the box's image.
inline Box mapped(const Box& box, const Map& map) {
  const auto extreme = [&](const Row& row, auto choose) {
    return choose(row.x * box.left, row.x * box.right) + choose(row.y * box.top, row.y * box.bottom) +
           row.one;
  };
  const Row &x = map.rows[0], &y = map.rows[1];
  return {extreme(x, lesser), extreme(y, lesser), extreme(x, greater), extreme(y, greater)};
}

inline Box clipped(const Box& box, const Box& bounds) {
  const auto x = [&](double value) { return lesser(greater(value, bounds.left), bounds.right); };
  const auto y = [&](double value) { return lesser(greater(value, bounds.top), bounds.bottom); };
  return {x(box.left), y(box.top), x(box.right), y(box.bottom)};
}

// Whether it is affine, and has an inverse of finite numbers.
inline bool is_invertible(const Map& map) {
  const Row& last = map.rows[2];
  const Map inverse = inverted(map);
  const Row &x = inverse.rows[0], &y = inverse.rows[1];
  return last.x == 0 && last.y == 0 && last.one == 1 && std::isfinite(x.x + x.y + x.one + y.x + y.y + y.one);
}

inline bool keeps_rectangles(const Map& map) {
  return map.rows[0].x * map.rows[0].y == 0 && map.rows[1].x * map.rows[1].y == 0;
}

// Whether it is a shift by whole pixels, a mirror or a quarter turn.
inline bool moves_whole_pixels(const Map& map) {
  const auto is_step = [](const Row& row) {
    return row.x * row.y == 0 && std::abs(row.x + row.y) == 1 && row.one == std::floor(row.one);
  };
  return is_step(map.rows[0]) && is_step(map.rows[1]);
}

}  // namespace feedline::affine
