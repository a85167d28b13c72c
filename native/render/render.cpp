#include "render/render.h"

#include <algorithm>
#include <cmath>

#include "render/row.h"
#include "render/sampler.h"
#include "render/sources.h"
#include "render/store.h"

namespace feedline {
namespace {

constexpr std::array<float, 12> kUnchanged{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0};

// The first pixel whose centre is at or past `edge`.
int first_pixel_from(double edge, int low, int high) {
  return int(std::clamp<double>(std::ceil(edge - 0.5), low, high));
}

Rect area_of(const Layer& layer, const Output& output) {
  const Box& clip = layer.clip;
  return {first_pixel_from(clip.left, 0, output.width), first_pixel_from(clip.top, 0, output.height),
          first_pixel_from(clip.right, 0, output.width), first_pixel_from(clip.bottom, 0, output.height)};
}

struct Painter {
  // The layer's pixels in row y, as a range that may be empty.
  std::pair<int, int> span(int y) const {
    if (y < area.top || y >= area.bottom) return {0, 0};
    int left = area.left, right = area.right;
    for (const Linear& edge : layer->edges) {
      const double at_zero = edge(0, y + 0.5);
      if (edge.dx > 0) {
        left = first_pixel_from(-at_zero / edge.dx, left, right);
      } else if (edge.dx < 0) {
        right = first_pixel_from(-at_zero / edge.dx, left, right);
      } else if (at_zero < 0) {
        return {0, 0};
      }
    }
    return {left, right};
  }

  void paint(int y, Planes row) const {
    const auto [left, right] = span(y);
    if (left == right) return;
    const Planes out = advanced(row, left);
    const auto& colour = layer->colour;
    if (!sampler) return fill_row(out, right - left, {colour[3], colour[7], colour[11]});
    sampler->sample(y, left, right, out);
    if (recolours) return recolour_row(out, right - left, colour, clamps);
    if (clamps) clamp_row(out, right - left);
  }

  const Layer* layer;
  Rect area;
  std::unique_ptr<Sampler> sampler;  // null for a fill
  bool recolours = false, clamps = false;
};

void paint_output(const std::vector<Painter>& painters, const Format& format, const Output& output) {
  const int width = output.width;
  Row row(width), sheet(width);
  for (int y = 0; y < output.height; ++y) {
    // Nothing shows from under the last opaque layer that spans the row.
    auto next = std::find_if(painters.rbegin(), painters.rend(), [&](const Painter& painter) {
                  return painter.layer->weight == 1 && painter.span(y) == std::pair(0, width);
                }).base();
    if (next == painters.begin()) {
      fill_row(row.planes(), width, {0, 0, 0});
    } else {
      --next;
    }
    while (next != painters.end()) {
      const Layer& layer = *next->layer;
      if (layer.weight == 1) {
        (next++)->paint(y, row.planes());
        continue;
      }
      sheet = row;
      for (; next != painters.end() && next->layer->sheet == layer.sheet; ++next)
        next->paint(y, sheet.planes());
      blend_row(row.planes(), sheet.planes(), width, layer.weight);
    }
    store_row(row.planes(), format, output, y);
  }
}

}  // namespace

void render(const Plan& plan) {
  DecodedSources decoded(plan.sources);
  std::vector<std::vector<Painter>> painters(plan.outputs.size());
  for (const Layer& layer : plan.layers) {
    const Rect area = area_of(layer, plan.outputs[layer.output]);
    if (area.empty()) continue;
    painters[layer.output].push_back({&layer, area, nullptr});
    if (layer.source >= 0)
      decoded.expect(layer.source, Footprint(layer, plan.sources[layer.source], area).reach());
  }
  for (size_t i = 0; i < plan.outputs.size(); ++i) {
    for (Painter& painter : painters[i]) {
      const Layer& layer = *painter.layer;
      if (layer.source < 0) continue;
      const Source& source = plan.sources[layer.source];
      painter.sampler = make_sampler(Footprint(layer, source, painter.area), decoded.acquire(layer.source));
      painter.recolours = layer.colour != kUnchanged;
      painter.clamps = !source.floats && (painter.recolours || layer.filter == Filter::kBicubic);
    }
    paint_output(painters[i], plan.format, plan.outputs[i]);
    for (Painter& painter : painters[i]) {
      if (!painter.sampler) continue;
      painter.sampler.reset();
      decoded.release(painter.layer->source);
    }
  }
}

}  // namespace feedline
