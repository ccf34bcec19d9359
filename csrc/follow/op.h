#pragma once

#include "kernel.h"

namespace torchsal {
namespace {

std::tuple<Tensor, Tensor, Tensor> follow(Tensor pieces, Tensor blobs, Tensor tracks, Tensor settings) {
  const Launcher launch(pieces);
  pieces = checked("pieces", pieces, {kAny, kAny, kAny, kFields<Piece<float>>});
  const int64_t count = pieces.size(0), frames = pieces.size(1), most_pieces = pieces.size(2);
  blobs = checked("blobs", blobs, {count, frames, kAny, kFields<Blob<float>>}, pieces);
  tracks = checked("tracks", tracks, {count, kAny, kFields<Track<float>>}, pieces);
  settings = checked("settings", settings, {kFields<FollowSettings<float>>}, pieces);
  const int64_t most_blobs = blobs.size(2), slots = tracks.size(1);
  TS_REQUIRE(most_blobs > 0 && std::max({most_pieces, most_blobs, slots}) < 1 << 22,  // Floats hold their indices.
             "expected a blob or more, and under 2^22 pieces, blobs and tracks");
  const Tensor followed = empty(pieces, {count, frames, slots, tracks.size(2)});
  const Tensor owners = empty(pieces, {count, frames, most_pieces}, ScalarType::Int);
  const Tensor fits = empty(pieces, {count, frames, most_pieces});
  const Tensor scratch = empty(pieces, {count, slots + 2, most_blobs}, ScalarType::Int);
  const Tensor kept = empty(pieces, {count, most_pieces, kFields<KeptMatches<float>>});
  const Tensor ranges = empty(pieces, {count, most_blobs + slots, 2}, ScalarType::Int);
  with_real(pieces, [&](auto zero) {
    using T = decltype(zero);
    launch.blocks(count, Follow<T>::kThreads, 0,
                  Follow<T>{data<Piece<T>>(pieces), data<Blob<T>>(blobs), data<Track<T>>(tracks),
                            data<FollowSettings<T>>(settings), data<Track<T>>(followed), data<int>(owners),
                            data<T>(fits), data<KeptMatches<T>>(kept), data<int>(scratch), data<Range>(ranges),
                            int(frames), int(most_pieces), int(most_blobs), int(slots)});
  });
  return {followed, owners, fits};
}

}  // namespace
}  // namespace torchsal
