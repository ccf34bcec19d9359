// Follows objects through sequences of frames. torchsal/ops/following.py is the specification, step for step.
// A block takes one sequence. Between two barriers, each track, piece or blob has one group or one thread, which alone
// writes to it, but for the atomic widening of a `Range`. A group's first lane writes a track only after a `group_sum`
// that follows the other lanes' reads.
#pragma once

#include "template.h"

namespace torchsal {
namespace {

// The indices outside which a blob or a track has no claim.
struct Range {
  int first = INT_MAX, last = -1;
};

// A piece's matches with the first few tracks that claim its blob, which spare the later steps finding them again.
template <class T> struct KeptMatches {
  static constexpr int kMost = 4;
  T count, tracks[kMost];
  Match<T> found[kMost];
};

template <class T> struct FollowedFrame {
  enum Fate { kClaimed = -1, kUnclaimed = -2 };  // Of a blob. From 0 up, it is the track that the blob goes to.

  const FollowSettings<T>& s;
  const Piece<T>* piece;
  const Blob<T>* blob;
  const Track<T>* last;
  Track<T>* track;
  int* owner;
  T* fit;
  KeptMatches<T>* kept;
  int *claims, *fate, *rivals;  // For each blob and track, and for each blob.
  Range *tracks_of, *blobs_of;  // For each blob, and for each track.
  int pieces, blobs, tracks;

  // Tables hold their indices as floats. These are clamped, so that no table can lead outside another.
  TS_FN int begin_of(int b) const { return int(clamped(blob[b].first, T(0), T(pieces))); }
  TS_FN int end_of(int b) const { return int(clamped(blob[b].first + blob[b].count, T(0), T(pieces))); }
  TS_FN int blob_of(int n) const { return int(clamped(piece[n].blob, T(0), T(blobs - 1))); }
  TS_FN int& claim(int b, int k) const { return claims[int64_t(b) * tracks + k]; }

  template <class Team> TS_FN void add_claim(int b, int k, Team team) const {
    claim(b, k) = 1;
    team.lower(&tracks_of[b].first, k), team.raise(&tracks_of[b].last, k);
    team.lower(&blobs_of[k].first, b), team.raise(&blobs_of[k].last, b);
  }

  template <class Visit> TS_FN void each_track_of(int b, const Visit& visit) const {
    for (int k = tracks_of[b].first, end = tracks_of[b].last; k <= end; ++k) {
      if (claim(b, k)) visit(k);
    }
  }

  template <class Visit> TS_FN void each_blob_of(int k, const Visit& visit) const {
    for (int b = blobs_of[k].first, end = blobs_of[k].last; b <= end; ++b) {
      if (claim(b, k)) visit(b);
    }
  }

  TS_FN void predict(int k) const {
    for (int a = 0; a < 2; ++a) track[k].centre[a] += track[k].velocity[a];
    track[k].shown = track[k].alone = 0, blobs_of[k] = {};
  }

  // The distance between a blob's box and a track's template, in sizes of the track.
  TS_FN T gap(int b, int k) const {
    T widest = 0;
    for (int a = 0; a < 2; ++a) {
      const T outside = greater(blob[b].low[a] - track[k].centre[a], track[k].centre[a] - blob[b].high[a]);
      widest = greater(widest, (outside - s.span * track[k].spread[a]) * (a ? s.upright : 1));
    }
    return widest / std::sqrt(track[k].area);
  }

  TS_FN bool is_near(int b, int k) const { return last[k].age > 0 && blob[b].area > 0 && gap(b, k) < s.beside; }

  TS_FN void match_piece(int n, int round) const {
    T total = s.stray;
    int count = 0;
    if (piece[n].area > 0) {
      each_track_of(blob_of(n), [&](int k) {
        const Match<T> found = match(s, track[k], piece[n], round);
        if (count < KeptMatches<T>::kMost) kept[n].tracks[count] = k, kept[n].found[count++] = found;
        total += found.fit;
      });
    }
    fit[n] = total, kept[n].count = count;
  }

  // No track may have moved since `match_piece`.
  TS_FN Match<T> matched(int n, int k, int round) const {
    for (int i = 0; i < kept[n].count; ++i) {
      if (kept[n].tracks[i] == k) return kept[n].found[i];
    }
    return match(s, track[k], piece[n], round);
  }

  template <class Group> TS_FN void locate(int k, int round, Group group) const {
    T mass = 0, pull[2] = {};
    each_blob_of(k, [&](int b) {
      for (int n = begin_of(b) + group.lane; n < end_of(b); n += Group::lanes) {
        if (!(piece[n].area > 0)) continue;
        const Match<T> found = matched(n, k, round);
        const T weight = piece[n].area / fit[n];
        mass += weight * found.fit, pull[0] += weight * found.pull[0], pull[1] += weight * found.pull[1];
      }
    });
    mass = group.group_sum(mass) + s.inertia * last[k].area;
    for (int a = 0; a < 2; ++a) pull[a] = group.group_sum(pull[a]);
    for (int a = 0; a < 2 && group.lane == 0; ++a) track[k].centre[a] += pull[a] / mass;
  }

  template <class Group> TS_FN void claim_blobs(int k, Group group) const {
    each_blob_of(k, [&](int b) {
      T covered = 0;
      for (int n = begin_of(b) + group.lane; n < end_of(b); n += Group::lanes) {
        if (piece[n].area > 0) covered += piece[n].area * matched(n, k, 0).cover;
      }
      const bool enough = group.group_sum(covered) > s.claim * lesser(blob[b].area, last[k].area);
      if (group.lane == 0) claim(b, k) = enough, track[k].shown += enough * blob[b].area;
    });
  }

  // How far a blob lies from a track that has found nothing, and how much they differ in area.
  TS_FN T leap(int b, int k) const {
    const T way = squared(blob[b].centre[0] - track[k].centre[0]) + squared(blob[b].centre[1] - track[k].centre[1]);
    const T ratio = blob[b].area / track[k].area;
    return std::sqrt(way / greater(track[k].area, blob[b].area)) + std::abs(std::log(ratio)) / 2;
  }

  template <class Team> TS_FN void adopt(int b, Team team) const {
    bool claimed = !(blob[b].area > 0);
    each_track_of(b, [&](int) { claimed = true; });
    int chosen = claimed ? kClaimed : kUnclaimed;
    T least = 1;
    for (int k = 0; k < tracks && !claimed; ++k) {
      if (!(last[k].age > 0)) continue;
      const T cost = track[k].shown > 0 ? gap(b, k) / s.beside : leap(b, k) / s.jump;
      if (cost < least) least = cost, chosen = k;
    }
    if (chosen >= 0) add_claim(b, chosen, team);
    fate[b] = chosen == kUnclaimed ? kUnclaimed : kClaimed;
  }

  TS_FN void dismiss_weak_claims(int b) const {
    int strongest = 0, standing = 0;
    T most = -1;
    each_track_of(b, [&](int k) {
      const T strength = last[k].area * lesser(last[k].clear, s.confirmed);
      if (strength > most) most = strength, strongest = k;
    });
    each_track_of(b, [&](int k) {
      const bool proven = last[k].clear >= s.confirmed && last[k].crowded < s.rejoined * last[k].clear;
      standing += claim(b, k) = proven || k == strongest;
    });
    rivals[b] = standing;
  }

  TS_FN void choose_owner(int n) const {
    int chosen = -1;
    T best = 0;
    each_track_of(blob_of(n), [&](int k) {
      if (!(piece[n].area > 0)) return;
      T away = 0;
      for (int a = 0; a < 2; ++a) away += squared((piece[n].place[a] - track[k].centre[a]) / track[k].spread[a]);
      const T own = (matched(n, k, 0).fit + s.stray) / squared(squared(1 + away / s.compact));
      if (chosen < 0 || own > best) best = own, chosen = k;
    });
    owner[n] = chosen, fit[n] = best;
  }

  struct Parting {
    int main = -1, other = -1;
    bool alone = true;
    T progress = 0, share = 0;
  };

  // Finds a track's largest blob, and the largest other one that looks like an object of its own.
  TS_FN Parting parting(int k) const {
    const Track<T>& before = last[k];
    Parting p;
    each_blob_of(k, [&](int b) {
      if (p.main < 0 || blob[b].area > blob[p.main].area) p.main = b;
      p.alone &= rivals[b] == 1;
    });
    bool is_far = false;
    each_blob_of(k, [&](int b) {
      if (b == p.main || rivals[b] > 1) return;
      const Blob<T>&main = blob[p.main], &one = blob[b];
      T gaps[2];
      for (int a = 0; a < 2; ++a) gaps[a] = greater(one.low[a] - main.high[a], main.low[a] - one.high[a]);
      const T taller = greater(one.high[1] - one.low[1], main.high[1] - main.low[1]);
      const T shared = lesser(one.high[1], main.high[1]) - greater(one.low[1], main.low[1]);
      const bool far = greater(gaps[0], s.upright * gaps[1]) > s.far * std::sqrt(greater(before.area, main.area));
      const bool peer = p.alone && one.area > s.peer * main.area && shared > s.level * taller &&
                        one.area + main.area > s.kept * before.area;
      if ((far || peer) && (p.other < 0 || one.area > blob[p.other].area)) p.other = b, is_far = far;
    });
    if (p.other < 0) return p;
    const Blob<T>&main = blob[p.main], &other = blob[p.other];
    const T share = (other.centre[0] < main.centre[0] ? other.area : main.area) / (main.area + other.area);
    const T width = greater(main.high[0], other.high[0]) - lesser(main.low[0], other.low[0]);
    const T passed = before.velocity[0] * before.parting / width, traded = before.share - share;
    const bool steady = before.parting > 0 && std::abs(traded) < s.trade && traded * passed <= squared(passed) / 2;
    p.progress = is_far ? s.lasting : steady ? before.parting + 1 : 1, p.share = steady ? before.share : share;
    return p;
  }

  template <class Group> TS_FN void update(int k, Group group) const {
    const Track<T>& before = last[k];
    const Parting p = parting(k);
    const int leaving = p.progress >= s.lasting ? p.other : -1;
    const auto each = [&](int lane, int lanes, const auto& visit) {
      each_blob_of(k, [&](int b) {
        if (b == leaving) return;
        TS_UNROLL_BY(4) for (int n = begin_of(b) + lane, end = end_of(b); n < end; n += lanes) {
          if (!kOnGpu && owner[n] != k) continue;  // On a GPU, a branch would hold the next loads back.
          Piece<T> own = piece[n];
          own.area = owner[n] == k ? own.area : 0;
          visit(own);
        }
      });
    };
    const View<T> view = view_of(each, before.centre, group);
    const bool seen = view.area > 0, alone = seen && p.alone;
    const bool renewed = alone && leaving >= 0 && blob[leaving].area > s.peer * view.area;
    const bool whole = renewed || (alone && view.area > s.whole * before.area);
    const T rate = renewed ? 1 : greater(s.learning, 1 / (before.clear + 1));
    if (whole) learn(s, track[k], each, view, rate, group);
    if (group.lane != 0) return;

    Track<T>& now = track[k];
    const bool recentred = whole || (alone && !(gap(p.main, k) < s.beside));
    const T visible = lesser(view.area / before.area, T(1));
    const T gain = renewed ? 0 : greater(s.steadiness, 1 / (before.clear + 1)) * squared(visible);
    for (int a = 0; a < 2; ++a) {
      if (recentred) now.centre[a] = view.centre[a];
      if (whole) now.spread[a] += greater(rate, T(0.5)) * (view.spread[a] - before.spread[a]);
      now.velocity[a] += gain * (now.centre[a] - before.centre[a] - before.velocity[a]);
    }
    if (alone) now.area += (renewed || view.area > before.area ? rate : s.shrinking) * (view.area - before.area);
    now.clear += alone, now.crowded = alone ? 0 : before.crowded + 1;
    now.missed = alone || visible > s.hidden ? 0 : before.missed + (p.main < 0 ? 4 : 1);
    now.parting = leaving >= 0 ? 0 : p.progress, now.share = p.share, now.shown = view.area, now.alone = alone;
    now.age = !seen && now.missed >= lesser(s.patience, 2 * now.clear) ? 0 : before.age + 1;
    if (leaving >= 0) fate[leaving] = kUnclaimed;
  }

  TS_FN void give_slots() const {
    for (int b = 0, k = 0; b < blobs; ++b) {
      if (fate[b] != kUnclaimed) continue;
      while (k < tracks && last[k].age > 0) ++k;
      if (k < tracks) fate[b] = k++;
    }
  }

  template <class Group> TS_FN void begin_track(int b, Group group) const {
    const int k = fate[b];
    for (int n = begin_of(b) + group.lane; n < end_of(b); n += Group::lanes) {
      if (blob_of(n) == b && piece[n].area > 0) owner[n] = greater(k, -1), fit[n] = 0;
    }
    if (k == kUnclaimed) return;
    const auto each = [&](int lane, int lanes, const auto& visit) {
      for (int n = begin_of(b) + lane; n < end_of(b); n += lanes) visit(piece[n]);
    };
    const View<T> view = view_of(each, blob[b].centre, group);
    Track<T>& now = track[k];
    learn(s, now, each, view, T(1), group);
    if (group.lane != 0) return;
    for (int a = 0; a < 2; ++a) {
      now.centre[a] = view.centre[a], now.velocity[a] = view.motion[a], now.spread[a] = view.spread[a];
    }
    now.area = now.shown = view.area, now.age = now.clear = now.alone = 1;
    now.crowded = now.missed = now.parting = now.share = 0;
  }

  template <class Team> TS_FN void run(Team team) const {
    const int thread = team.thread(), threads = team.threads();
    const auto each_thread = [&](int count, const auto& step) {
      for (int i = thread; i < count; i += threads) step(i);
      team.sync();
    };
    const auto each_live_track = [&](const auto& step) {
      for (int k = team.group; k < tracks; k += team.groups) {
        if (last[k].age > 0) step(k);
      }
      team.sync();
    };
    each_thread(tracks * kFields<Track<float>>,
                [&](int i) { reinterpret_cast<T*>(track)[i] = reinterpret_cast<const T*>(last)[i]; });
    for (int b = thread; b < blobs; b += threads) tracks_of[b] = {};
    each_thread(tracks, [&](int k) { predict(k); });
    for (int b = team.group; b < blobs; b += team.groups) {
      for (int k = team.lane; k < tracks; k += Team::lanes) {
        claim(b, k) = 0;
        if (is_near(b, k)) add_claim(b, k, team);
      }
    }
    team.sync();
    for (int round = kRounds - 1; round >= 0; --round) {
      each_thread(pieces, [&](int n) { match_piece(n, round); });
      each_live_track([&](int k) { locate(k, round, team); });
    }
    each_thread(pieces, [&](int n) { match_piece(n, 0); });
    each_live_track([&](int k) { claim_blobs(k, team); });
    each_thread(blobs, [&](int b) { adopt(b, team), dismiss_weak_claims(b); });
    each_thread(pieces, [&](int n) { choose_owner(n); });
    each_live_track([&](int k) { update(k, team); });
    each_thread(1, [&](int) { give_slots(); });
    for (int b = team.group; b < blobs; b += team.groups) {
      if (fate[b] != kClaimed) begin_track(b, team);
    }
    team.sync();
  }
};

template <class T> struct Follow {
  static constexpr int kThreads = sizeof(T) == 4 ? 384 : 256, kResident = 1;
  const Piece<T>* all_pieces;
  const Blob<T>* all_blobs;
  const Track<T>* first_tracks;
  const FollowSettings<T>* settings;
  Track<T>* all_tracks;
  int* owners;
  T* fits;
  KeptMatches<T>* all_kept;  // This and the next two are scratch space. Each sequence has `pieces` of these,
  int* scratch;              // `(tracks + 2) * blobs` of these,
  Range* all_ranges;         // and `blobs + tracks` of these.
  int frames, pieces, blobs, tracks;

  template <class Team> TS_FN void run(int64_t sequence, Team team, char*) const {
    int* own = scratch + sequence * (tracks + 2) * blobs;
    Range* ranges = all_ranges + sequence * (blobs + tracks);
    for (int64_t first = sequence * frames, row = first; row < first + frames; ++row) {
      Track<T>* now = all_tracks + row * tracks;
      const Track<T>* last = row > first ? now - tracks : first_tracks + sequence * tracks;
      const FollowedFrame<T> frame{*settings,
                                   all_pieces + row * pieces,
                                   all_blobs + row * blobs,
                                   last,
                                   now,
                                   owners + row * pieces,
                                   fits + row * pieces,
                                   all_kept + sequence * pieces,
                                   own + 2 * blobs,
                                   own,
                                   own + blobs,
                                   ranges,
                                   ranges + blobs,
                                   pieces,
                                   blobs,
                                   tracks};
      frame.run(team);
    }
  }
};

}  // namespace
}  // namespace torchsal
