/* Any convolution with "same" padding, and then a bias and a ReLU if there is a bias.

Images have their channels last, so the inputs under one row of the kernel lie side by side, and
a row of outputs is a sum of matrix products. Weights are [kernel, kernel, inputs, outputs].
*/

#include <string.h>

#include "matrices.h"

typedef struct {
    int64_t images, height, width, inputs, outputs, kernel, stride, rows, columns;
    int64_t padded_width; /* enough for whole groups of ROWS outputs */
} Sizes;

/* Row y of one image's outputs. */
INLINE void convolve_row(Sizes s, int64_t y, const float *padded, const float *weights,
                         const float *bias, float *output) {
    int64_t inner = s.kernel * s.inputs;
    for (int64_t j = 0; j < s.outputs; j += 16) for (int64_t x = 0; x < s.columns; x += ROWS) {
        floats sums[ROWS][PARTS] = {0};
        EACH(ky, s.kernel) {
            int64_t corner = (y * s.stride + ky) * s.padded_width + x * s.stride;
            accumulate(sums, inner, s.outputs, padded + corner * s.inputs, s.stride * s.inputs, 1,
                       weights + ky * inner * s.outputs + j);
        }
        UNROLLED(r, ROWS) if (x + r < s.columns) UNROLLED(p, PARTS) {
            int64_t c = j + p * LANES;
            AT(output + (x + r) * s.outputs + c) = bias ? relu(sums[r][p] + AT(bias + c)) : sums[r][p];
        }
    }
}

/* `padded` is zeros with room for one padded image. */
void forward(const Sizes *sizes, const float *input, const float *weights, const float *bias,
             float *padded, float *output) {
    const Sizes s = *sizes;
    int64_t margin = s.kernel / 2, line = s.width * s.inputs;
    EACH(image, s.images) {
        for (int64_t y = 0; y < s.height; y += margin ? 1 : s.stride) {
            float *to = padded + ((y + margin) * s.padded_width + margin) * s.inputs;
            memcpy(to, input + (image * s.height + y) * line, line * sizeof(float));
        }
        for (int64_t y = 0; y < s.rows; y++, output += s.columns * s.outputs)
            convolve_row(s, y, padded, weights, bias, output);
    }
}
