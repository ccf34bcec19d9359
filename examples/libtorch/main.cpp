// Runs an exported model on raw RGB frames from standard input, and prints each frame's box and confidence:
//   ffmpeg -i clip.mp4 -f rawvideo -pix_fmt rgb24 - | boxes model.pt WIDTH HEIGHT [_cpu.so]
// The last argument is torchsal's kernel library, which a file written with --native needs.
#include <dlfcn.h>
#include <torch/script.h>

#include <iostream>
#include <iterator>
#include <string>

int main(int count, char** arguments) {
  if (count < 4) {
    std::cerr << "usage: boxes MODEL WIDTH HEIGHT [KERNELS] < frames.rgb\n";
    return 2;
  }
  if (count > 4 && !dlopen(arguments[4], RTLD_NOW)) {
    std::cerr << dlerror() << '\n';
    return 1;
  }
  const c10::InferenceMode inference;
  torch::jit::Module model = torch::jit::load(arguments[1]);
  std::string bytes(std::istreambuf_iterator<char>(std::cin), {});
  const at::Tensor video = at::from_blob(bytes.data(), {static_cast<int64_t>(bytes.size())}, at::kByte)
                               .view({-1, std::stoi(arguments[3]), std::stoi(arguments[2]), 3})
                               .permute({0, 3, 1, 2});

  const auto result = model.forward({video}).toTuple();  // saliency, mask, boxes, confidence
  const at::Tensor boxes = result->elements()[2].toTensor(), confidence = result->elements()[3].toTensor();
  for (int64_t frame = 0; frame < boxes.size(0); ++frame) {
    for (int side = 0; side < 4; ++side) std::cout << boxes[frame][side].item<float>() << ' ';
    std::cout << confidence[frame].item<float>() << '\n';
  }
}
