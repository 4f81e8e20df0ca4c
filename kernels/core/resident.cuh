// Blocks that share one matrix for a whole launch, and exchange partial results in rounds.
//
// They wait for each other in both directions, so all must be on the card at once. That takes a
// cooperative launch, whose grid is at most the plan's `resident_limit`.
//
// *Mail* needs no fence. Each 32 bits of a value share a word with the number of their round. A
// word is stored and loaded whole, by relaxed accesses, so a reader polls the data itself. A word
// says nothing about any other memory, not even the next word. Rounds start at 1, and the plan
// clears the words first (`cleared_mail` in launches/arguments.py).
//
// Rounds use two buffers in turn. In each round every block hears from every other, and has a
// barrier before it posts again. So whoever posts round r + 2 has seen each peer's post of r + 1,
// which that peer could make only once all its polls of round r had ended. That needs no fence
// either: a poll ends only on its own round, so it cannot have read the later one.
#pragma once
#include "core/scalar.cuh"
#include "core/sync.cuh"

using MailWord = unsigned long long;

// Every array has a multiple of this many values, and so starts a sector.
constexpr int kMailRun = 4;
template <class T> constexpr int kMailWords = sizeof(T) / 4;
// The words that one instruction moves. The second pair of a complex128 lies a sector further on,
// so that a warp's access uses the whole of each sector.
template <class T> constexpr int kWordsAtOnce = smaller(kMailWords<T>, 2);

__forceinline__ constexpr int in_whole_runs(int values) {
  return (values + kMailRun - 1) & -kMailRun;
}

// One value on its way to a thread.
template <class T> class Letter {
public:
  Letter() = default;
  // One that is not `wanted` has arrived already, as zero.
  __forceinline__ Letter(const MailWord* first, unsigned round, bool wanted)
      : first(first), round(round), wanted(wanted) {
#pragma unroll
    for (int k = 0; k < kMailWords<T>; ++k) words[k] = MailWord(round) << 32;
  }

  __forceinline__ void request() {
    if (!wanted) return;
#pragma unroll
    for (int k = 0; k < kMailWords<T>; k += 2)
      load_relaxed<kWordsAtOnce<T>>(words + k, first + 2 * k, round);
  }
  // Zero if it has arrived.
  __forceinline__ unsigned missing() const {
    unsigned bits = 0;
#pragma unroll
    for (int k = 0; k < kMailWords<T>; ++k) {
      bits |= __double2hiint(__longlong_as_double(words[k])) ^ round;
    }
    return bits;
  }
  __forceinline__ T value() const {
    unsigned parts[kMailWords<T>];
#pragma unroll
    for (int k = 0; k < kMailWords<T>; ++k) parts[k] = words[k];
    T whole;
    memcpy(&whole, parts, sizeof(T));
    return whole;
  }

private:
  const MailWord* first;
  unsigned round;
  bool wanted;
  MailWord words[kMailWords<T>];
};

template <class T, class Visit> __forceinline__ void each_letter(Letter<T>& letter, Visit visit) {
  visit(letter);
}
template <class Letters, int N, class Visit>
__forceinline__ void each_letter(Letters (&letters)[N], Visit visit) {
#pragma unroll
  for (int i = 0; i < N; ++i) each_letter(letters[i], visit);
}

// Waits for letters, and arrays of them. All their loads are in flight together, so a try is one
// trip to L2. The whole warp calls it and leaves together, or the assembler would add a copy of
// each later shuffle for a warp that has split.
template <class... Letters> __forceinline__ void receive(Letters&... letters) {
  unsigned missing = 1;
#pragma unroll 1
  for (unsigned long long start = 0;; pause(start)) {
    if (missing) (each_letter(letters, [](auto& letter) { letter.request(); }), ...);
    missing = 0;
    (each_letter(letters, [&](auto& letter) { missing |= letter.missing(); }), ...);
    if (!__ballot_sync(kWholeWarp, missing)) return;
    if (!start) start = nanoseconds();
  }
}

// An array of values in one round.
template <class T> struct Mail {
  MailWord* words;
  unsigned round;

  __forceinline__ void post(unsigned i, T value) const {
    unsigned parts[kMailWords<T>];
    memcpy(parts, &value, sizeof(T));
    MailWord whole[kMailWords<T>];
#pragma unroll
    for (int k = 0; k < kMailWords<T>; ++k) whole[k] = MailWord(round) << 32 | parts[k];
#pragma unroll
    for (int k = 0; k < kMailWords<T>; k += 2) {
      store_relaxed<kWordsAtOnce<T>>(first_word(i) + 2 * k, whole + k);
    }
  }
  __forceinline__ Letter<T> letter(unsigned i, bool wanted = true) const {
    return {first_word(i), round, wanted};
  }

  // The array that starts after this many values, which are whole runs.
  template <class Next = T> __forceinline__ Mail<Next> after(int values) const {
    return {words + values * kMailWords<T>, round};
  }

private:
  __forceinline__ MailWord* first_word(unsigned i) const {
    return words + (kMailWords<T> == 4 ? 4 * i - i % 2 * 2 : kMailWords<T> * i);
  }
};

struct Residents {
  unsigned matrix;
  int count, own; // The matrix's blocks, and this one's place among them.
  unsigned rounds;

  // With `rounds_before`, a launch goes on from mail and counters that are at most that number.
  __forceinline__ explicit Residents(int count, unsigned rounds_before = 0)
      : matrix(blockIdx.x / count), count(count), own(blockIdx.x % count), rounds(rounds_before) {
    declare_cooperative();
  }

  // Which of the two buffers this round's partial results belong in.
  __forceinline__ int buffer() const { return rounds & 1; }

  // The mail of a new round. Each buffer of each matrix has this many values, in whole runs.
  template <class T> __forceinline__ Mail<T> next_mail(MailWord* words, int values) {
    const int before = (2 * matrix + buffer()) * values;
    return Mail<T>{words, ++rounds}.after(before);
  }
};

// Residents that also share ordinary memory, at the price of a fence and a second trip to L2.
template <int THREADS> struct Peers : Residents {
  unsigned* progress; // The rounds that each has posted.

  __forceinline__ Peers(Flags* flags, int count, unsigned rounds_before = 0)
      : Residents(count, rounds_before), progress(flags->progress + matrix * count) {}

  // Ends a round. The whole block may then read what every peer wrote in it.
  __forceinline__ void exchange() {
    publish(progress + own, rounds + 1);
    for (int other = threadIdx.x; other < count; other += THREADS) poll(progress + other, rounds);
    __syncthreads(); // What any thread has acquired is visible to the block.
    ++rounds;
  }
};
