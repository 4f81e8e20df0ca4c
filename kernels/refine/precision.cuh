// What the kernels of iterative refinement share. T is float64 or complex128.
#pragma once
#include "core/grid.cuh"
#include "core/team.cuh"

// A matrix's entry in `iterations`, until it holds the count at which it converged.
enum Verdict : int { kGivenUp = -1, kPending = -2 };

__forceinline__ float narrowed(double x) { return x; }
__forceinline__ complex64 narrowed(complex128 x) { return {float(x.re), float(x.im)}; }
__forceinline__ double widened(float x) { return x; }
__forceinline__ complex128 widened(complex64 x) { return {x.re, x.im}; }

template <class T> using Single = decltype(narrowed(T{}));
