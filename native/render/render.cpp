#include "render/render.h"

#include <algorithm>
#include <chrono>
#include <cmath>

#include "render/row.h"
#include "render/sampler.h"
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

double now() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace

Renderer::Renderer(const Plan& plan) : plan_(plan), decoded_(plan.sources), layers_(plan.outputs.size()) {
  for (const Layer& layer : plan.layers) {
    const Rect area = area_of(layer, plan.outputs[layer.output]);
    if (area.empty()) continue;
    layers_[layer.output].push_back(&layer);
    if (layer.source >= 0)
      decoded_.expect(layer.source, Footprint(layer, plan.sources[layer.source], area).reach());
  }
}

Seconds Renderer::work() {
  Seconds seconds;
  for (size_t output; (output = next_output_++) < layers_.size();) {
    try {
      render_output(output, seconds);
    } catch (...) {
      // Every earlier output has been taken, so the first failure is the same on any number of threads.
      next_output_ = layers_.size();
      const std::lock_guard<std::mutex> locked(failure_lock_);
      if (failure_ && failed_output_ < output) break;
      failure_ = std::current_exception();
      failed_output_ = output;
    }
  }
  return seconds;
}

void Renderer::check() const {
  if (failure_) std::rethrow_exception(failure_);
}

void Renderer::render_output(size_t index, Seconds& seconds) {
  const Output& output = plan_.outputs[index];
  const double start = now();
  double decoding = 0;
  std::vector<Painter> painters;
  for (const Layer* layer : layers_[index]) {
    Painter& painter = painters.emplace_back(Painter{layer, area_of(*layer, output), nullptr});
    if (layer->source < 0) continue;
    const Source& source = plan_.sources[layer->source];
    const double before = now();
    const Raster& raster = decoded_.acquire(layer->source);
    decoding += now() - before;
    painter.sampler = make_sampler(Footprint(*layer, source, painter.area), raster);
    painter.recolours = layer->colour != kUnchanged;
    painter.clamps = !source.floats && (painter.recolours || layer->filter == Filter::kBicubic);
  }
  paint_output(painters, plan_.format, output);
  painters.clear();
  for (const Layer* layer : layers_[index]) {
    if (layer->source >= 0) decoded_.release(layer->source);
  }
  seconds.decode += decoding;
  seconds.resample += now() - start - decoding;
}

void render(const Plan& plan) {
  Renderer renderer(plan);
  renderer.work();
  renderer.check();
}

}  // namespace feedline
