/* A cuBLAS call, ported. Without the CUDA runtime or a GPU, run it with TILEWRIGHT_DEVICE=sim. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <tilewright/gemm.h>

#ifdef WITH_CUDA
#include <cuda_runtime_api.h>
#endif

/* Memory that both the host and the device can use. */
static float* shared_copy(const float* values, size_t bytes) {
  void* memory = NULL;
#ifdef WITH_CUDA
  if (cudaMallocManaged(&memory, bytes, cudaMemAttachGlobal) != cudaSuccess) memory = NULL;
#endif
  if (!memory) memory = malloc(bytes);
  if (!memory) abort();
  return memcpy(memory, values, bytes);
}

int main(void) {
  const int m = 2, n = 2, k = 3;
  const float alpha = 1, beta = 10;
  const float* a = shared_copy((float[]){1, 4, 2, 5, 3, 6}, sizeof(float[6])); /* Column by column. */
  const float* b = shared_copy((float[]){1, 0, -1, 1, 1, 1}, sizeof(float[6]));
  float* c = shared_copy((float[]){1, 1, 1, 1}, sizeof(float[4]));

  /* clang-format off */
  /* Before:
     cublasGemmStridedBatchedEx(handle, CUBLAS_OP_N, CUBLAS_OP_N, m, n, k,
                                &alpha, a, CUDA_R_32F, m, 0, b, CUDA_R_32F, k, 0,
                                &beta, c, CUDA_R_32F, m, 0, 1, CUBLAS_COMPUTE_32F, CUBLAS_GEMM_DEFAULT);
     The stream takes the handle's place, and there is no algorithm to name. */
  if (tilewright_gemm(NULL, TILEWRIGHT_OP_N, TILEWRIGHT_OP_N, m, n, k,
                      &alpha, a, TILEWRIGHT_F32, m, 0, b, TILEWRIGHT_F32, k, 0,
                      &beta, c, TILEWRIGHT_F32, m, 0, 1, TILEWRIGHT_COMPUTE_F32) != TILEWRIGHT_SUCCESS) {
    fprintf(stderr, "%s\n", tilewright_last_error());
    return 1;
  }
  /* clang-format on */

#ifdef WITH_CUDA
  cudaDeviceSynchronize();
#endif
  printf("%g %g\n%g %g\n", c[0], c[2], c[1], c[3]);
  return 0;
}
