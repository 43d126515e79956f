#include <cub/block/block_reduce.cuh>
#include <cub/iterator/transform_input_iterator.cuh>

template <int N> __global__ void far_away(double* out);

#if __CUDA_ARCH__ < 600
__device__ double atomicAdd(double* address, double value) {
  unsigned long long old = *(unsigned long long*)address, assumed;
  do {
    assumed = old;
    old = atomicCAS((unsigned long long*)address, assumed, __double_as_longlong(value + __longlong_as_double(assumed)));
  } while (assumed != old);
  return __longlong_as_double(old);
}
#endif

struct Square : thrust::unary_function<int, double> {
  __host__ __device__ result_type operator()(int x) const { return x * x; }
};

__global__ void warp(double* out) {
  register int lane = cub::LaneId();
  atomicAdd(out + 2, 0.5);

  __shared__ cub::BlockReduce<double, 32>::TempStorage shared;
  cub::TransformInputIterator<double, Square, cub::CountingInputIterator<int>> squares(
      cub::CountingInputIterator<int>(1), Square());
  double total = cub::BlockReduce<double, 32>(shared).Reduce(squares[lane], cub::Sum());
  cub::CTA_SYNC();
  double largest = cub::BlockReduce<double, 32>(shared).Reduce(squares[lane], cub::Max());
  if (lane == 0) out[4] = total, out[5] = CUB_MAX(largest, 7);
}

extern "C" int toolkit(double* out) {
  warp<<<1, 32>>>(out);
  far_away<7><<<1, 1>>>(out + 6);
  return cudaThreadSynchronize();
}

extern "C" int clock_rates(int* out) {
  cudaDeviceProp properties;
  cudaGetDeviceProperties(&properties, 0);
  out[0] = properties.clockRate;
  return cudaDeviceGetAttribute(out + 1, cudaDevAttrClockRate, 0);
}

extern "C" int prefetch() {
  void* memory;
  cudaMallocManaged(&memory, 4096);
  return cudaMemPrefetchAsync(memory, 4096, 0) + cudaMemPrefetchAsync(memory, 4096, cudaCpuDeviceId, 0) + cudaFree(memory);
}
