/* A 3x3 convolution that keeps the image's size, by Winograd's F(4x4, 3x3) (Lavin and Gray, 2016).

A 4x4 tile of outputs is At [U * (Bt d B)] A, for its 6x6 patch d and the transformed weights U.
That takes 36 products in the place of 144. The backward pass is the same steps transposed.
Images have their channels last, in multiples of 16. U is [36, inputs, outputs].
*/

#include <string.h>

#include "matrices.h"

#define TILES 16 /* transformed together, so that each of the 36 products is one of matrices */
#define PLACES 36
#define PLANE(channels) (TILES * (channels) + 16) /* padded, or all would share cache lines */

typedef struct {
    int64_t images, height, width, inputs, outputs, rectifies;
} Sizes;

/* Bt d or At d, or else B d or A d. A tile has four values, and a patch or a product six. */
INLINE void transform_line(int patch, int transposed, const floats d[6], floats r[6]) {
    if (patch && !transposed) {
        floats a = d[4] - 4 * d[2], b = d[3] - 4 * d[1], c = d[4] - d[2], e = d[3] - d[1];
        r[0] = 4 * d[0] - 5 * d[2] + d[4], r[5] = 4 * d[1] - 5 * d[3] + d[5];
        r[1] = a + b, r[2] = a - b, r[3] = c + 2 * e, r[4] = c - 2 * e;
    } else if (!patch && transposed) {
        floats a = d[0] + d[2], b = d[1] + d[3], c = d[0] + 4 * d[2], e = d[1] + 4 * d[3];
        r[0] = d[0], r[1] = a + b, r[2] = a - b, r[3] = c + 2 * e, r[4] = c - 2 * e, r[5] = d[3];
    } else {
        floats a = d[1] + d[2], b = d[1] - d[2], c = d[3] + d[4], e = d[3] - d[4];
        if (patch) {
            r[0] = 4 * d[0], r[1] = 4 * (d[5] - b) - 2 * e, r[2] = -c - 4 * a - 5 * d[0];
            r[3] = b + 2 * e - 5 * d[5], r[4] = d[0] + a + c, r[5] = d[5];
        } else {
            r[0] = d[0] + a + c, r[1] = b + 2 * e, r[2] = a + 4 * c, r[3] = b + 8 * e + d[5];
            r[4] = r[5] = (floats){0};
        }
    }
}

typedef struct {
    int64_t top, left, pixel;
} Corner;

static int64_t tile_count(Sizes s) { return s.images * ((s.height + 3) / 4) * ((s.width + 3) / 4); }

static Corner corner_of(Sizes s, int64_t tile, int margin) {
    int64_t across = (s.width + 3) / 4, down = (s.height + 3) / 4;
    int64_t top = tile / across % down * 4 - margin, left = tile % across * 4 - margin;
    return (Corner){top, left, (tile / across / down * s.height + top) * s.width + left};
}

#define INSIDE(i, j) \
    ((uint64_t)(at.top + i) < (uint64_t)s.height && (uint64_t)(at.left + j) < (uint64_t)s.width)
#define PIXEL(images, i, j) AT(images + (at.pixel + i * s.width + j) * channels + c)
/* Memory is slower than the transforms, so ask early for what the next TILES tiles will need. */
#define FETCH_AHEAD(images, i, j) __builtin_prefetch(&PIXEL(images, i, j) + AHEAD, 0, 2)
#define AHEAD (TILES * 16 * channels / LANES)
#define PLACE(i, j) AT(planes + (6 * i + j) * PLANE(channels) + t * channels + c)

/* From the tiles that start at `first`, or their patches, to planes [36, TILES, channels]. */
INLINE void gather(Sizes s, int64_t first, int patches, int64_t channels, const float *images,
                   float *planes) {
    int64_t count = tile_count(s) - first, side = patches ? 6 : 4;
    if (count < TILES) memset(planes, 0, PLACES * PLANE(channels) * sizeof(float));
    EACH(t, count < TILES ? count : TILES) {
        Corner at = corner_of(s, first + t, patches);
        for (int64_t c = 0; c < channels; c += LANES) {
            floats half[6][6], line[6], result[6];
            UNROLLED(i, side) {
                if (i < 4) UNROLLED(j, 4) FETCH_AHEAD(images, i, j);
                UNROLLED(j, side) line[j] = INSIDE(i, j) ? PIXEL(images, i, j) : (floats){0};
                transform_line(patches, !patches, line, half[i]);
            }
            UNROLLED(j, 6) {
                UNROLLED(i, side) line[i] = half[i][j];
                transform_line(patches, !patches, line, result);
                UNROLLED(i, 6) PLACE(i, j) = result[i];
            }
        }
    }
}

/* The transpose of `gather`. `added` and `bias` may be null. */
INLINE void scatter(Sizes s, int64_t first, int patches, int64_t channels, const float *planes,
                    const float *added, const float *bias, float *images) {
    int64_t count = tile_count(s) - first, side = patches ? 6 : 4;
    EACH(t, count < TILES ? count : TILES) {
        Corner at = corner_of(s, first + t, patches);
        for (int64_t c = 0; c < channels; c += LANES) {
            floats half[6][6], line[6], result[6];
            UNROLLED(j, 6) {
                UNROLLED(i, 6) line[i] = PLACE(i, j);
                transform_line(patches, patches, line, half[j]);
            }
            UNROLLED(i, side) {
                UNROLLED(j, 6) line[j] = half[j][i];
                transform_line(patches, patches, line, result);
                if (i < 4) UNROLLED(j, 4) FETCH_AHEAD(images, i, j);
                UNROLLED(j, side) if (INSIDE(i, j)) {
                    if (added) result[j] += PIXEL(added, i, j);
                    if (bias) result[j] += AT(bias + c);
                    PIXEL(images, i, j) = !patches && s.rectifies ? relu(result[j]) : result[j];
                }
            }
        }
    }
}

INLINE void multiply_planes(int64_t from, int64_t to, const float *planes, const float *weights,
                            float *results) {
    EACH(p, PLACES) multiply(TILES, from, to, planes + p * PLANE(from), from, 1,
                             weights + p * from * to, results + p * PLANE(to), 0);
}

/* `scratch` holds the planes of the inputs and those of the outputs. */
INLINE void convolve(Sizes s, const float *input, const float *weights, const float *bias,
                     const float *skip, float *scratch, float *output) {
    float *patches = scratch, *tiles = scratch + PLACES * PLANE(s.inputs);
    for (int64_t first = 0; first < tile_count(s); first += TILES) {
        gather(s, first, 1, s.inputs, input, patches);
        multiply_planes(s.inputs, s.outputs, patches, weights, tiles);
        scatter(s, first, 0, s.outputs, tiles, skip, bias, output);
    }
}

/* Adds to whichever gradients are not null. `transposed` is U as [36, outputs, inputs]. */
INLINE void add_gradients(Sizes s, const float *input, const float *transposed,
                          const float *output_grad, float *scratch, float *input_grad,
                          float *weight_grad) {
    float *patches = scratch, *tiles = scratch + PLACES * PLANE(s.inputs);
    for (int64_t first = 0; first < tile_count(s); first += TILES) {
        gather(s, first, 0, s.outputs, output_grad, tiles);
        if (input_grad) {
            multiply_planes(s.outputs, s.inputs, tiles, transposed, patches);
            scatter(s, first, 1, s.inputs, patches, input_grad, NULL, input_grad); /* they overlap */
        }
        if (!weight_grad) continue;
        gather(s, first, 1, s.inputs, input, patches);
        EACH(p, PLACES)
            multiply(s.inputs, TILES, s.outputs, patches + p * PLANE(s.inputs), 1, s.inputs,
                     tiles + p * PLANE(s.outputs), weight_grad + p * s.inputs * s.outputs, 1);
    }
}

/* With the channels as constants, so are the strides, which saves a quarter of the time. */
#define WITH(n, work, ...) \
    if (sizes->inputs == n && sizes->outputs == n) \
        work((Sizes){sizes->images, sizes->height, sizes->width, n, n, sizes->rectifies}, __VA_ARGS__); \
    else
#define SPECIALISED(work, ...) \
    WITH(16, work, __VA_ARGS__) WITH(32, work, __VA_ARGS__) work(*sizes, __VA_ARGS__)

void forward(const Sizes *sizes, const float *input, const float *weights, const float *bias,
             const float *skip, float *scratch, float *output) {
    SPECIALISED(convolve, input, weights, bias, skip, scratch, output);
}

void backward(const Sizes *sizes, const float *input, const float *transposed,
              const float *output_grad, float *scratch, float *input_grad, float *weight_grad) {
    SPECIALISED(add_gradients, input, transposed, output_grad, scratch, input_grad, weight_grad);
}
