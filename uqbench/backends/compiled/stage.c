/* One stage of a LeNet on a CPU: a 5x5 convolution, a bias, a mask, 2x2 max pooling and a ReLU.

Each lane of a vector is one example, so a network with few channels still fills the registers.
Activations are [draws, blocks, channels, height, width] vectors. Every inner loop updates ten
independent sums from seven loads, which keeps the multipliers busy within AVX2's 16 registers.
*/

#include "vectors.h"

#define KERNEL 5
#define GROUP 5 /* output channels computed together; their number is a multiple of it */
#define ROWS (LANES == 16 ? 2 : 1) /* and rows: AVX-512 has the registers for twice the sums */

/* An operand that has one draw serves them all. */
typedef struct {
    int64_t draws, blocks, inputs, outputs, height, width, rows, columns;
    int64_t input_draws, weight_draws, mask_draws, mask_by_example;
} Sizes;

#define AREA (s.height * s.width)   /* of an input channel */
#define POOLED (s.rows * s.columns) /* of an output channel */
#define FILTER (s.inputs * KERNEL * KERNEL)

/* The mask at one place before pooling. It is [draws, blocks or 1, outputs, height, width]. */
static inline floats mask_at(Sizes s, const float *mask, int64_t draw, int64_t block,
                             int64_t output, int64_t y, int64_t x) {
    int64_t image = s.mask_draws > 1 ? draw : 0;
    if (s.mask_by_example) image = image * s.blocks + block;
    int64_t row = (image * s.outputs + output) * (s.height - KERNEL + 1) + y;
    int64_t place = row * (s.width - KERNEL + 1) + x;
    if (s.mask_by_example) return ((const floats *)mask)[place];
    return mask[place] - (floats){0};
}

/* The convolution in one pooling window, for a group of output channels. */
INLINE void convolve(Sizes s, const floats *corner, const float *weight, const float *bias,
                     floats sums[2][GROUP][2]) {
    UNROLLED(part, 2 / ROWS) {
        UNROLLED(r, ROWS) UNROLLED(g, GROUP) UNROLLED(p, 2) sums[part + r][g][p] = bias[g] - (floats){0};
        EACH(c, s.inputs) EACH(ky, KERNEL) {
            const floats *in = corner + c * AREA + (part + ky) * s.width;
            const float *w = weight + (c * KERNEL + ky) * KERNEL;
            UNROLLED(kx, KERNEL) UNROLLED(g, GROUP) UNROLLED(r, ROWS) UNROLLED(p, 2)
                sums[part + r][g][p] += w[g * FILTER + kx] * in[r * s.width + kx + p];
        }
    }
}

/* Mask, pool and rectify one draw's window of `sums`. As in torch, the first of a tie wins, and
   so does a NaN. */
INLINE void pool(Sizes s, floats sums[2][GROUP][2], const float *mask, int64_t draw, int64_t block,
                 int64_t o, int64_t i, int64_t j, floats *output, ints *winners) {
    UNROLLED(g, GROUP) {
        floats best = {0};
        ints winner = (ints){0} - 1;
        UNROLLED(r, 2) UNROLLED(p, 2) {
            floats value = sums[r][g][p];
            if (mask) value *= mask_at(s, mask, draw, block, o + g, 2 * i + r, 2 * j + p);
            ints wins = (value > best) | (value != value);
            best = (floats)((wins & (ints)value) | (~wins & (ints)best));
            if (winners) winner = (wins & (2 * r + p)) | (~wins & winner);
        }
        int64_t at = ((draw * s.blocks + block) * s.outputs + o + g) * POOLED + i * s.columns + j;
        output[at] = best;
        if (winners) winners[at] = winner;
    }
}

/* `winners` may be null. It gets the place of each maximum in its window, or -1 where the ReLU
   is off. Draws that differ only in their masks share one convolution. */
void forward(const Sizes *sizes, const floats *input, const float *weights, const float *biases,
             const float *mask, floats *output, ints *winners) {
    const Sizes s = *sizes;
    int64_t sharing = s.input_draws == 1 && s.weight_draws == 1 ? s.draws : 1;
    EACH(draw, s.draws / sharing) EACH(block, s.blocks) {
        int64_t from = s.input_draws > 1 ? draw : 0, own = s.weight_draws > 1 ? draw : 0;
        const floats *image = input + (from * s.blocks + block) * s.inputs * AREA;
        for (int64_t o = 0; o < s.outputs; o += GROUP) EACH(i, s.rows) EACH(j, s.columns) {
            floats sums[2][GROUP][2];
            convolve(s, image + 2 * i * s.width + 2 * j, weights + (own * s.outputs + o) * FILTER,
                     biases + own * s.outputs + o, sums);
            if (!mask) pool(s, sums, 0, draw, block, o, i, j, output, winners); /* compiled apart */
            else EACH(other, sharing) pool(s, sums, mask, draw + other, block, o, i, j, output, winners);
        }
    }
}

/* The stage of one draw whose every value before pooling is factor * mean + sqrt(variance) * noise.
   The means are a convolution of the input, and the variances one of its squares; `weights` and
   `biases` hold those of both. `factors` is [blocks, outputs], and `noise` [outputs, height,
   width, blocks]. At each maximum, `slopes` gets its derivative by the factor and by the variance. */
void noisy_forward(const Sizes *sizes, const floats *input, const floats *squares,
                   const float *weights, const float *biases, const floats *factors,
                   const floats *noise, floats *output, ints *winners, floats *slopes) {
    const Sizes s = *sizes;
    EACH(block, s.blocks) for (int64_t o = 0; o < s.outputs; o += GROUP)
    EACH(i, s.rows) EACH(j, s.columns) {
        floats moments[2][2][GROUP][2], values[2][GROUP][2];
        int64_t corner = block * s.inputs * AREA + 2 * i * s.width + 2 * j;
        UNROLLED(m, 2) convolve(s, (m ? squares : input) + corner, weights + (m * s.outputs + o) * FILTER,
                                biases + m * s.outputs + o, moments[m]);
        EACH(r, 2) EACH(g, GROUP) EACH(p, 2) {
            int64_t row = (o + g) * (s.height - KERNEL + 1) + 2 * i + r;
            floats own = noise[(row * (s.width - KERNEL + 1) + 2 * j + p) * s.blocks + block], std;
            EACH(lane, LANES) std[lane] = __builtin_sqrtf(moments[1][r][g][p][lane]);
            values[r][g][p] = factors[block * s.outputs + o + g] * moments[0][r][g][p] + std * own;
            moments[1][r][g][p] = own / (2 * std);
        }
        pool(s, values, 0, 0, block, o, i, j, output, winners);
        EACH(m, 2) EACH(g, GROUP) {
            int64_t at = (block * s.outputs + o + g) * POOLED + i * s.columns + j;
            ints chosen = {0};
            UNROLLED(r, 2) UNROLLED(p, 2)
                chosen |= (winners[at] == 2 * r + p) & (ints)moments[m][r][g][p];
            slopes[m * s.blocks * s.outputs * POOLED + at] = (floats)chosen;
        }
    }
}

/* From `grad` [2 rows, 2 columns, outputs], add to the gradient of one block's input. */
static void add_input_grad(Sizes s, const floats *grad, const float *weight, floats *total) {
    EACH(c, s.inputs) EACH(y, 2 * s.rows + KERNEL - 1) EACH(j, s.columns) {
        floats sums[KERNEL][2] = {0};
        for (int64_t ky = y < 2 * s.rows ? 0 : y - 2 * s.rows + 1; ky < KERNEL && ky <= y; ky++) {
            const floats *g = grad + ((y - ky) * s.columns + j) * 2 * s.outputs;
            const float *w = weight + (c * KERNEL + ky) * KERNEL;
            EACH(o, s.outputs) UNROLLED(kx, KERNEL) UNROLLED(p, 2)
                sums[kx][p] += w[o * FILTER + kx] * g[p * s.outputs + o];
        }
        UNROLLED(kx, KERNEL) UNROLLED(p, 2)
            total[c * AREA + y * s.width + 2 * j + kx + p] += sums[kx][p];
    }
}

/* Likewise to that of the weights, lane by lane. The number of outputs is even. */
static void add_weight_grad(Sizes s, const floats *grad, const floats *image, floats *total) {
    for (int64_t o = 0; o < s.outputs; o += 2) EACH(c, s.inputs) EACH(ky, KERNEL) {
        floats sums[2][KERNEL] = {0};
        const floats *g = grad + o;
        EACH(y, 2 * s.rows) {
            const floats *in = image + c * AREA + (y + ky) * s.width;
            for (int64_t x = 0; x < 2 * s.columns; x++, g += s.outputs)
                UNROLLED(kx, KERNEL) UNROLLED(q, 2) sums[q][kx] += g[q] * in[x + kx];
        }
        UNROLLED(q, 2) UNROLLED(kx, KERNEL)
            total[(o + q) * FILTER + (c * KERNEL + ky) * KERNEL + kx] += sums[q][kx];
    }
}

/* Adds to `input_grad`, and to `weight_grad` and `bias_grad`, which keep their lanes. Either the
   first or the other two may be null. `scratch` holds one block's outputs before pooling. */
void backward(const Sizes *sizes, const floats *input, const float *weights, const float *mask,
              const ints *winners, const floats *output_grad, floats *scratch, floats *input_grad,
              floats *weight_grad, floats *bias_grad) {
    const Sizes s = *sizes;
    EACH(draw, s.draws) EACH(block, s.blocks) {
        int64_t from = s.input_draws > 1 ? draw : 0, own = s.weight_draws > 1 ? draw : 0;
        int64_t image = (from * s.blocks + block) * s.inputs * AREA;
        int64_t at = (draw * s.blocks + block) * s.outputs * POOLED;
        EACH(o, s.outputs) {
            floats sum = {0};
            EACH(i, s.rows) EACH(j, s.columns) {
                UNROLLED(r, 2) UNROLLED(p, 2) {
                    floats grad = (floats)((winners[at] == 2 * r + p) & (ints)output_grad[at]);
                    if (mask) grad *= mask_at(s, mask, draw, block, o, 2 * i + r, 2 * j + p);
                    scratch[((2 * i + r) * 2 * s.columns + 2 * j + p) * s.outputs + o] = grad;
                    sum += grad;
                }
                at++;
            }
            if (bias_grad) bias_grad[own * s.outputs + o] += sum;
        }
        int64_t filters = own * s.outputs * FILTER;
        if (input_grad) add_input_grad(s, scratch, weights + filters, input_grad + image);
        if (weight_grad) add_weight_grad(s, scratch, input + image, weight_grad + filters);
    }
}
