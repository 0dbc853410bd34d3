/* Calls the kernel generated from decaying.cpp, in C99, and compares it with its reference. */
#include <math.h>
#include <stdio.h>

#include "decaying.h"

enum { HEADS = 2, LENGTH = 100, DIM = 32, SIZE = HEADS * LENGTH * DIM };

static float q[SIZE], k[SIZE], v[SIZE], out[SIZE];
static double exact[SIZE];

/* Row-major, in main memory. */
static DLTensor reals(void* data, uint8_t bits, int ndim, int64_t* shape) {
  const DLTensor tensor = {data, {kDLCPU, 0}, ndim, {kDLFloat, bits, 1}, shape, NULL, 0};
  return tensor;
}

static int fail(const foveal_message* message) {
  fprintf(stderr, "%s\n", message->text);
  return 1;
}

int main(void) {
  for (int i = 0; i < SIZE; ++i) {
    q[i] = sinf(i), k[i] = cosf(3 * i), v[i] = sinf(7 * i);
  }
  float slopes[HEADS] = {0.5F, 0.05F};
  int64_t shape[] = {HEADS, LENGTH, DIM};

  const DLTensor tensors[] = {reals(q, 32, 3, shape), reals(k, 32, 3, shape),
                              reals(v, 32, 3, shape)};
  const foveal_argument named[] = {{"slopes", reals(slopes, 32, 1, shape)}};
  const DLTensor output = reals(out, 32, 3, shape);
  foveal_call call = {
      .tensors = tensors, .tensor_count = 3, .named = named, .named_count = 1, .output = &output};
  foveal_message message;
  if (decaying_run(&call, &message) != FOVEAL_OK) return fail(&message);

  const DLTensor exact_output = reals(exact, 64, 3, shape);
  call.output = &exact_output;
  if (decaying_reference(&call, &message) != FOVEAL_OK) return fail(&message);
  int wrong = 0;
  for (int i = 0; i < SIZE; ++i) wrong += !(fabs(out[i] - exact[i]) < 1e-5);

  foveal_description kernel;
  if (decaying_describe(&kernel, &message) != FOVEAL_OK) return fail(&message);
  printf("Ran on %s with the input \"%s\": %d of %d results differ from the reference\n",
         kernel.instruction_set, kernel.inputs[0].name, wrong, SIZE);
  return wrong > 0;
}
