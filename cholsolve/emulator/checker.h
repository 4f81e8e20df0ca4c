// The race checker. Two accesses to a word, one of them a write, must be ordered by program order,
// a barrier, a chain of release and acquire, or the order of streams. Lockstep counts for nothing.
#pragma once
#include "machine.h"

// The time of a cp.async's write until its wait: later than every barrier.
constexpr u32 kInFlight = (1u << 22) - 1;

// Starts a new period on the block's clock, and returns its time.
inline u32 tick(Block& block) {
  if (block.clock + 1 < kInFlight) return ++block.clock;
  if (block.launch->request.checking) throw Fault{"too many barriers for the race checker"};
  return block.clock;
}

// One thread's accesses at one moment.
class Checker {
public:
  Checker(Warp& warp, int lane)
      : warp(warp), block(*warp.block), request(block.launch->request),
        now{block.serial, false, block.clock, warp.index * 32 + lane} {}

  // Shared memory outlives a block here, but what other blocks left in it counts as nothing.
  void read_shared(Word& word) {
    if (word.write.block != now.block) throw Fault{"read of uninitialised shared memory"};
    if (!follows_in_block(word.write)) race("read of shared memory", word.write, "written");
    note_read(word, false);
  }

  void write_shared(Word& word, bool in_flight) {
    const auto check = [&](Stamp other, const char* verb) {
      if (other.block == now.block && !follows_in_block(other)) {
        race("write to shared memory", other, verb);
      }
    };
    check(word.write, "written");
    for (int i = 0; i < 3; ++i) check(word.reads[i], "read");
    finish_write(word);
    if (in_flight) word.write.time = kInFlight;
  }

  void finish_write(Word& word) { word.write = now; }

  // Atomic stores come here too: they conflict with plain writes but not with each other.
  void read_global(Word& word, bool initialised, bool non_coherent) {
    if (non_coherent && word.write.block >= request.first_serial) {
      throw Fault{"ld.global.nc of memory that this launch has written"};
    }
    require_written(word, initialised);
    note_read(word, on_other_stream(word.reads[0]));
  }

  // A cp.async reads at any time from its start to its wait. So it must follow the last write when
  // it starts, no write may come until the wait, and later writes must follow the wait.
  void start_copy_of(Word& word, bool initialised) {
    require_written(word, initialised);
    ++word.copies;
  }

  void finish_copy_of(Word& word) {
    --word.copies;
    note_read(word, on_other_stream(word.reads[0]));
  }

  void require_no_copy_of(const Word& word) const {
    if (word.copies) race("write to global memory read by a cp.async that has not been waited for");
  }

  void write_global(Word& word) {
    if (!follows(word.write)) race("write to global memory", word.write, "written");
    for (const Stamp read : word.reads) {
      if (!follows(read)) race("write to global memory", read, "read");
    }
    finish_write(word);
  }

  // Mail (mail.h) has its own rules between the posts and polls of a launch.
  void write_beside_polls(Word& word) {
    for (const Stamp read : word.reads) {
      if (read.is_poll && read.block >= request.first_serial) continue;
      if (!follows(read)) race("post to global memory", read, "read");
    }
    finish_write(word);
  }

  void note_poll(Word& word) {
    note_read(word, on_other_stream(word.reads[0]));
    word.reads[0].is_poll = true;
  }

  // Everything that comes before this moment, for whoever acquires it.
  std::shared_ptr<const Knowledge> release() const {
    auto known = std::make_shared<Knowledge>();
    const Knowledge* previous = nullptr;
    for (const Acquisition& acquisition : block.acquired) {
      if (!sees(acquisition) || acquisition.knowledge.get() == previous) continue;
      previous = acquisition.knowledge.get();
      for (const auto& [who, time] : *previous) (*known)[who] = std::max((*known)[who], time);
    }
    (*known)[key(now.block, kWholeBlock)] = block.synced_at;
    (*known)[key(now.block, kFirstWarp + warp.index)] = warp.synced_at;
    (*known)[key(now.block, now.thread)] = tick(block);
    return known;
  }

  Stamp stamp() const { return now; }

  bool follows(Stamp other) {
    if (other.block == now.block) return follows_in_block(other);
    if (other.block < request.first_serial) return !on_other_stream(other);
    if (other == proven) return true;
    for (auto it = block.acquired.rbegin(); it != block.acquired.rend(); ++it) {
      if (!sees(*it)) continue;
      for (const u32 scope : {kWholeBlock, kFirstWarp + other.thread / 32, u32(other.thread)}) {
        const auto found = it->knowledge->find(key(other.block, scope));
        if (found != it->knowledge->end() && other.time < found->second) {
          proven = other;
          return true;
        }
      }
    }
    return false;
  }

  void require_written(const Word& word, bool initialised, const char* access = "read of") {
    if (!word.write.block && !initialised)
      throw Fault{access + std::string(" uninitialised global memory")};
    if (!follows(word.write)) race(access + std::string(" global memory"), word.write, "written");
  }

  [[noreturn]] void race(const std::string& what) const {
    throw Fault{"race: thread " + std::to_string(now.thread) + "'s " + what};
  }

private:
  static constexpr u32 kFirstWarp = 1024, kWholeBlock = 2047;
  Warp& warp;
  Block& block;
  const Request& request;
  const Stamp now;
  Stamp proven{}; // The last stamp found in an acquisition; neighbouring words repeat it.

  static u64 key(u32 block, u32 scope) { return u64(block) << 11 | scope; }

  bool follows_in_block(Stamp other) const {
    return other.time < block.synced_at ||
           (other.thread / 32u == warp.index && other.time < warp.synced_at) ||
           (other.thread == now.thread && other.time != kInFlight);
  }

  bool sees(const Acquisition& acquisition) const {
    return acquisition.time < block.synced_at ||
           (acquisition.warp == warp.index &&
            (acquisition.time < warp.synced_at || acquisition.lanes >> now.thread % 32 & 1));
  }

  bool on_other_stream(Stamp other) const {
    for (u32 i = 0; i < request.concurrent_count; ++i) {
      const SerialRange launch = request.concurrent[i];
      if (launch.begin <= other.block && other.block < launch.end) return true;
    }
    return false;
  }

  void note_read(Word& word, bool last_was_on_other_stream) {
    const Stamp last = word.reads[0];
    if (last_was_on_other_stream) {
      word.reads[3] = last;
    } else if (last.block != now.block || last.thread / 32u != warp.index) {
      word.reads[2] = last;
    } else if (last.thread != now.thread) {
      word.reads[1] = last;
    }
    word.reads[0] = now;
  }

  [[noreturn]] void race(const std::string& access, Stamp other, const std::string& verb) const {
    const std::string thread = "thread " + std::to_string(other.thread);
    std::string who;
    if (other.time == kInFlight) {
      who = "a cp.async of " + thread + " that has not been waited for";
    } else if (other.block < request.first_serial) {
      who = "a launch on another stream, with no stream wait between";
    } else if (other.block != now.block) {
      who = "another block, with no release and acquire between";
    } else {
      const bool same_warp = other.thread / 32u == warp.index;
      who = thread + ", with no " + (same_warp ? "warp" : "block") + " barrier between";
    }
    race(access + " " + verb + " by " + who);
  }
};
