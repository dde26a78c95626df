// 0.99 is a double, so the whole update runs in double precision. 0.99f cures it.
#include <hip/hip_runtime.h>

__global__ void decay(float* average, const float* sample, int n) {
  int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) average[i] = 0.99 * average[i] + 0.01f * sample[i];
}

void run(float* average, const float* sample, int n) { decay<<<(n + 255) / 256, 256>>>(average, sample, n); }
