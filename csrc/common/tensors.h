// Checks and views that every operator's host code needs, on libtorch's stable ABI.
#pragma once

#include <torch/csrc/stable/library.h>
#include <torch/csrc/stable/ops.h>
#include <torch/csrc/stable/tensor.h>

#include <algorithm>
#include <atomic>
#include <climits>
#include <sstream>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include "body.h"

namespace torchsal {
namespace {

using torch::headeronly::ScalarType;
using torch::stable::Tensor;
using Shape = std::vector<int64_t>;

constexpr int64_t kAny = -1;

// Launches so far. A GPU pays for each, so a test holds their number down.
std::atomic<int64_t> launches{0};

template <class... Parts> [[noreturn]] __attribute__((noinline, cold)) void refuse(const Parts&... parts) {
  std::ostringstream message;
  (message << ... << parts);
  throw std::runtime_error(message.str());
}

// Unlike torch's own check, this leaves our file and line out of the message, which is about the caller's arguments.
#define TS_REQUIRE(condition, ...) ((condition) ? void() : refuse(__VA_ARGS__))

template <class Sizes> std::string describe(const Sizes& sizes) {
  std::string text;
  for (const int64_t size : sizes) text += (text.empty() ? "" : ", ") + (size == kAny ? "*" : std::to_string(size));
  return "(" + text + ")";
}

// Returns `tensor` contiguous, after checking its shape and type, and that it lies on the device of `like`.
Tensor checked(const char* name, const Tensor& tensor, const Shape& shape, ScalarType type, const Tensor& like) {
  bool fits = tensor.dim() == static_cast<int64_t>(shape.size());
  for (size_t d = 0; fits && d < shape.size(); ++d) {
    fits = (shape[d] == kAny || shape[d] == tensor.size(d)) && tensor.size(d) <= INT_MAX / 2;
  }
  TS_REQUIRE(fits, name, " must have shape ", describe(shape), ", got ", describe(tensor.sizes()));
  TS_REQUIRE(tensor.scalar_type() == type, name, " must be ", toString(type), ", got ", toString(tensor.scalar_type()));
  TS_REQUIRE(tensor.is_cuda() == like.is_cuda() && tensor.get_device_index() == like.get_device_index(), name,
             " must be on the same device as the other arguments");
  return torch::stable::contiguous(tensor);
}

Tensor checked(const char* name, const Tensor& tensor, const Shape& shape, const Tensor& like) {
  return checked(name, tensor, shape, like.scalar_type(), like);
}

Tensor checked(const char* name, const Tensor& tensor, const Shape& shape) {
  return checked(name, tensor, shape, tensor);
}

Tensor empty(const Tensor& like, const Shape& shape, ScalarType type) {
  return torch::stable::new_empty(like, {shape.data(), shape.size()}, type);
}

Tensor empty(const Tensor& like, const Shape& shape) { return empty(like, shape, like.scalar_type()); }

Tensor zeros(const Tensor& like, const Shape& shape) {
  ++launches;
  return torch::stable::new_zeros(like, {shape.data(), shape.size()});
}

Shape shape_of(const Tensor& tensor) { return {tensor.sizes().begin(), tensor.sizes().end()}; }

template <class T> T* data(const Tensor& tensor) { return static_cast<T*>(tensor.data_ptr()); }

// Views the last two dimensions as planes.
template <class T> Planes<T> planes(const Tensor& tensor) {
  const int64_t dims = tensor.dim();
  return {data<T>(tensor), static_cast<int>(tensor.size(dims - 2)), static_cast<int>(tensor.size(dims - 1))};
}

// Calls `f` with a zero of the tensor's floating type.
template <class F> void with_real(const Tensor& tensor, const F& f) {
  if (tensor.scalar_type() == ScalarType::Double) return f(0.0);
  TS_REQUIRE(tensor.scalar_type() == ScalarType::Float, "expected Float or Double, got ",
             toString(tensor.scalar_type()));
  f(0.0f);
}

}  // namespace
}  // namespace torchsal
