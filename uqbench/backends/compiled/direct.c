/* Any convolution with a square kernel, and then perhaps a bias and a ReLU.

Images have their channels last, so the inputs under one row of the kernel lie side by side, and
a row of outputs is a sum of matrix products. Weights are [kernel, kernel, inputs, outputs].
*/

#include <string.h>

#include "matrices.h"

typedef struct {
    int64_t images, height, width, inputs, outputs, kernel, stride, margin, rows, columns;
    int64_t padded_width; /* enough for whole groups of ROWS outputs */
    int64_t rectifies;
} Sizes;

#define IMAGE (s.height * s.width * s.inputs)
#define INNER (s.kernel * s.inputs)
#define SPAN ((INNER + 15) / 16 * 16) /* INNER in whole vectors, as the backward pass takes it */
#define CORNER(y, ky, x) ((((y) * s.stride + (ky)) * s.padded_width + (x) * s.stride) * s.inputs)

/* Copy an image into its padded form, or else out of it. A 1x1 kernel passes over some rows. */
static void copy(Sizes s, int into, float *image, float *padded) {
    int64_t line = s.width * s.inputs, step = into && s.kernel == 1 && !s.margin ? s.stride : 1;
    for (int64_t y = 0; y < s.height; y += step) {
        float *inside = padded + ((y + s.margin) * s.padded_width + s.margin) * s.inputs;
        float *row = image + y * line;
        memcpy(into ? inside : row, into ? row : inside, line * sizeof(float));
    }
}

/* Row y of one image's outputs. */
INLINE void convolve_row(Sizes s, int64_t y, const float *padded, const float *weights,
                         const float *bias, float *output) {
    for (int64_t j = 0; j < s.outputs; j += 16) for (int64_t x = 0; x < s.columns; x += ROWS) {
        floats sums[ROWS][PARTS] = {0};
        EACH(ky, s.kernel)
            accumulate(sums, INNER, s.outputs, padded + CORNER(y, ky, x), s.stride * s.inputs, 1,
                       weights + ky * INNER * s.outputs + j);
        UNROLLED(r, ROWS) if (x + r < s.columns) UNROLLED(p, PARTS) {
            int64_t c = j + p * LANES;
            floats value = sums[r][p];
            if (bias) value += AT(bias + c);
            AT(output + (x + r) * s.outputs + c) = s.rectifies ? relu(value) : value;
        }
    }
}

/* `padded` is zeros with room for one padded image. */
void forward(const Sizes *sizes, float *input, const float *weights, const float *bias,
             float *padded, float *output) {
    const Sizes s = *sizes;
    EACH(image, s.images) {
        copy(s, 1, input + image * IMAGE, padded);
        for (int64_t y = 0; y < s.rows; y++, output += s.columns * s.outputs)
            convolve_row(s, y, padded, weights, bias, output);
    }
}

/* Add to `total` [kernel, SPAN, outputs]. Its rows beyond INNER mean nothing. */
void weight_gradient(const Sizes *sizes, float *input, const float *grad, float *padded,
                     float *total) {
    const Sizes s = *sizes;
    EACH(image, s.images) {
        copy(s, 1, input + image * IMAGE, padded);
        EACH(ky, s.kernel) for (int64_t j = 0; j < s.outputs; j += 16)
        for (int64_t i = 0; i < INNER; i += ROWS) {
            floats sums[ROWS][PARTS] = {0};
            EACH(y, s.rows)
                accumulate(sums, s.columns, s.outputs, padded + CORNER(y, ky, 0) + i, 1,
                           s.stride * s.inputs, grad + (image * s.rows + y) * s.columns * s.outputs + j);
            UNROLLED(r, ROWS) UNROLLED(p, PARTS)
                AT(total + (ky * SPAN + i + r) * s.outputs + j + p * LANES) += sums[r][p];
        }
    }
}

/* `transposed` is the weights as [kernel, outputs, SPAN], filled up with zeros. The columns of
   `grad` are filled up likewise, to a multiple of ROWS. */
void input_gradient(const Sizes *sizes, const float *transposed, const float *grad, float *padded,
                    float *result) {
    const Sizes s = *sizes;
    EACH(image, s.images) {
        memset(padded, 0, (s.height + 2 * s.margin) * s.padded_width * s.inputs * sizeof(float));
        EACH(y, s.rows) for (int64_t x = 0; x < s.columns; x += ROWS, grad += ROWS * s.outputs)
        EACH(ky, s.kernel) for (int64_t j = 0; j < SPAN; j += 16) {
            floats sums[ROWS][PARTS] = {0};
            accumulate(sums, s.outputs, SPAN, grad, s.outputs, 1, transposed + ky * s.outputs * SPAN + j);
            UNROLLED(r, ROWS) UNROLLED(p, PARTS)
                AT(padded + CORNER(y, ky, x + r) + j + p * LANES) += sums[r][p];
        }
        copy(s, 0, result + image * IMAGE, padded);
    }
}
