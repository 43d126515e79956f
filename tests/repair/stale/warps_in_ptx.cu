__global__ void rows_in_ptx(double* out, volatile int* zero) {
  const int lane = threadIdx.x;
  int sum = 1, other, any;
  for (int i = 0; i < lane; i++) sum += *zero;
  for (int step = 16; step; step /= 2) {
    asm volatile("shfl.bfly.b32 %0, %1, %2, 31;" : "=r"(other) : "r"(sum), "r"(step));
    sum += other;
  }
  for (int i = 0; i < lane; i++) other += *zero;
  asm volatile("{ .reg .pred p; setp.eq.s32 p, %1, 31; vote.any.pred p, p; selp.s32 %0, 1, 0, p; }"
               : "=r"(any) : "r"(lane), "r"(other));
  out[lane] = sum;
  out[32 + lane] = any;
}

extern "C" int inline_ptx(double* out, int* zero) {
  rows_in_ptx<<<1, 32>>>(out, zero);
  return cudaDeviceSynchronize();
}
