#include "common.h"
#include <clblast_c.h>

/* One AXPY for each row of a matrix. The fix is the batched routine. */
static void axpy_for_each_row(void) {
    enum { ROWS = 1000, WIDTH = 256 };
    static float matrix[ROWS * WIDTH], factors[ROWS];
    static size_t offsets[ROWS];
    cl_command_queue queue = new_queue(0);
    cl_mem x = new_buffer(sizeof matrix, matrix), y = new_buffer(sizeof matrix, matrix);
    for (size_t row = 0; row < ROWS; row++) factors[row] = row, offsets[row] = row * WIDTH;
    for (int sweep = 0; sweep < (is_gpu ? 70 : 40); sweep++) {
        if (fixed)
            CHECK(CLBlastSaxpyBatched(WIDTH, factors, x, offsets, 1, y, offsets, 1, ROWS, &queue, NULL));
        for (int row = 0; row < ROWS && !fixed; row++)
            CHECK(CLBlastSaxpy(WIDTH, factors[row], x, offsets[row], 1, y, offsets[row], 1, &queue, NULL));
        CHECK(clFinish(queue));
    }
}

/* A wrapper that takes host arrays uploads the same matrix for each product. */
static void gemv_from_host_arrays(void) {
    const size_t n = 4096, bytes = n * n * sizeof(float);
    float *matrix = malloc(bytes), *vector = calloc(n, sizeof *vector);
    memset(matrix, 0x3c, bytes);
    cl_command_queue queue = new_queue(0);
    cl_mem a = new_buffer(bytes, NULL), x = new_buffer(4 * n, vector), y = new_buffer(4 * n, vector);
    for (int step = 0; step < (is_gpu ? 80 : 30); step++) {
        if (!fixed || step == 0) CHECK(clEnqueueWriteBuffer(queue, a, CL_TRUE, 0, bytes, matrix, 0, NULL, NULL));
        CHECK(CLBlastSgemv(CLBlastLayoutRowMajor, CLBlastTransposeNo, n, n, 1, a, 0, n, x, 0, 1, 0, y, 0, 1,
                           &queue, NULL));
        CHECK(clEnqueueReadBuffer(queue, y, CL_TRUE, 0, 4 * n, vector, 0, NULL, NULL));
    }
}

int main(int argc, char **argv) {
    static const struct scenario cases[] = {
        {"launch-bound", axpy_for_each_row}, {"repeated-upload", gemv_from_host_arrays}, {NULL, NULL}};
    return run_case(cases, argc, argv);
}
