// Written before Volta, when a warp met again after each branch. Each kernel row holds one result for each lane.
#include <cuda_fp16.h>

__device__ float2 __shfl_xor(float2 pair, int mask) { return {__shfl_xor(pair.x, mask), __shfl_xor(pair.y, mask)}; }

struct Triple { int words[3]; };
template <typename T> __device__ T __shfl_up(T value, unsigned delta, int width = 32) {
  for (int& word : value.words) word = __shfl_up(word, delta, width);
  return value;
}

template <typename T> __device__ T warp_sum(T value) {
  for (int step = 16; step; step /= 2) value += __shfl_xor(value, step);
  return value;
}

__device__ __noinline__ int slow(int* zero, int count) {
  int sum = 0;
  for (int i = 0; i < count; i++) sum += atomicAdd(zero, 0);
  return sum;
}

__global__ void rows(double* out, int* zero) {
  const int lane = threadIdx.x;
  auto put = [&](double value) { out[lane] = value, out += 32; };
  int one = 1;
  for (int i = 0; i < lane; i++) one += ((volatile int*)zero)[0];
  put(warp_sum(one));
  if (lane & 1) one += slow(zero, lane);
  put(warp_sum(one));
  for (bool done = false; !done;)
    if (atomicCAS(zero + 1, 0, 1) == 0) { __threadfence(); atomicExch(zero + 1, 0); done = true; }
  put(warp_sum(one));

  int part = 0;
  if (lane < 4) {
    for (int i = 0; i < lane; i++) one += slow(zero, 1);
    part = __ballot(one && lane != 2) + 100 * __all(lane < 4) + 1000 * __any(lane > 3) + 10000 * __shfl(lane, 3);
  }
  put(part);

  put(warp_sum(1 + lane * 0x1p-40));
  put(warp_sum((1LL << 40) + lane));
  put(__shfl_down(lane + 0.5f, 3, 8));
  put(__shfl_up((1UL << 31) + lane, 2, 16));
  put(__shfl((short)lane, 1, 4));
  put(__half2float(__shfl_xor(__float2half(lane), 1)));
  put(__high2float(__shfl_down(__floats2half2_rn(0, lane), 1)));
  put(__shfl_xor(float2{0, (float)lane}, 5).y);
  put(__shfl_up(Triple{{0, 0, lane}}, 1).words[2]);
}

extern "C" int intrinsics(double* out, int* zero) {
  rows<<<1, 32>>>(out, zero);
  return cudaDeviceSynchronize();
}
