/* Convolution and its transposes, as products with a matrix that has a row for each tap of each
   channel and a column for each window. Only a panel of that matrix ever exists.

   They work on a padded copy of the input, in three dimensions. Each of its lines is sorted by the
   remainder of the stride, so that neighbouring windows are neighbours in memory.
   convolutions.py plans them. */
#include "real.h"

typedef struct {
    int64_t addresses[6];
    Multiply *multiply;
    Pack *pack;
    int64_t samples, groups, channels, filters; /* the last two in each group */
    int64_t size[3], counts[3], taps[3], stride[3], padding[3], dilation[3], room[3];
    int64_t x_strides[5], block, parts; /* how tasks divide the work, as each kernel says */
} Convolution;

#define VOLUME(sizes) ((sizes)[0] * (sizes)[1] * (sizes)[2])

/* Up to a vector of neighbouring windows: their column, and where the first starts. */
typedef struct { int64_t column, start, count; } Run;

/* The windows from `first` on, counted through samples that lie `sample_stride` apart. */
static int64_t find_runs(Run *runs, const Convolution *p, int64_t first, int64_t columns,
                         int64_t sample_stride) {
    int64_t found = 0, x = first % p->counts[2], line = first / p->counts[2];
    int64_t y = line % p->counts[1], z = line / p->counts[1] % p->counts[0];
    int64_t sample = line / p->counts[1] / p->counts[0];
    for (int64_t column = 0; column < columns; column += runs[found++].count) {
        int64_t count = rl_min(rl_min(p->counts[2] - x, columns - column), LANES);
        int64_t start = (z * p->stride[0] * p->room[1] + y * p->stride[1]) * p->room[2] + x;
        runs[found] = (Run){column, sample * sample_stride + start, count};
        if ((x += count) < p->counts[2]) continue;
        if (x = 0, ++y < p->counts[1]) continue;
        if (y = 0, ++z == p->counts[0]) z = 0, sample++;
    }
    return found;
}

RL_INLINE int64_t in_line(const Convolution *p, int64_t x) {
    int64_t step = p->stride[2];
    return step == 1 ? x : x % step * (p->room[2] / step) + x / step;
}

/* Where the rows from `first` on lie within a window. */
static void find_taps(int64_t *offsets, const Convolution *p, int64_t first, int64_t rows) {
    int64_t x = first % p->taps[2], y = first / p->taps[2] % p->taps[1];
    int64_t z = first / p->taps[2] / p->taps[1] % p->taps[0], channel = first / VOLUME(p->taps);
    for (int64_t k = 0; k < rows; k++) {
        int64_t plane = channel * p->room[0] + z * p->dilation[0];
        offsets[k] = (plane * p->room[1] + y * p->dilation[1]) * p->room[2] +
                     in_line(p, x * p->dilation[2]);
        if (++x < p->taps[2]) continue;
        if (x = 0, ++y < p->taps[1]) continue;
        if (y = 0, ++z == p->taps[0]) z = 0, channel++;
    }
}

/* Reads and writes up to a vector too much, which the next run or the room at the end takes. */
static void copy_windows(Real *panel, int64_t stride, const Real *padded, const int64_t *offsets,
                         int64_t rows, const Run *runs, int64_t run_count) {
    for (int64_t k = 0; k < rows; k++, panel += stride) {
        const Real *tap = padded + offsets[k];
        for (const Run *run = runs; run < runs + run_count; run++)
            AT(panel + run->column) = AT(tap + run->start);
    }
}

RL_INLINE void copy_line(Real *to, const Real *from, int64_t count, int64_t step) {
    typedef Real Part __attribute__((vector_size(16), aligned(REAL_BYTES)));
    const int64_t part = 16 / REAL_BYTES;
    int64_t i = 0;
    if (step == 1) {
        RL_ROLLED for (; i + LANES <= count; i += LANES) {
            Vector moved = AT(from + i);
            rl_hold(moved);
            AT(to + i) = moved;
        }
        RL_ROLLED for (; i + part <= count; i += part) {
            Part moved = *(Part *)(from + i);
            rl_hold(moved);
            *(Part *)(to + i) = moved;
        }
    }
    RL_ROLLED for (; i < count; i++) to[i] = from[i * step];
}

/* Copies a plane of the input, whose last three strides are `steps`, to its padded form or back. */
RL_INLINE void copy_plane(Real *padded, Real *x, const int64_t *steps, const Convolution *p,
                          const int is_back) {
    for (int64_t step = p->stride[2], first = 0; first < rl_min(step, p->size[2]); first++) {
        int64_t count = (p->size[2] - first + step - 1) / step;
        Real *phase = padded + in_line(p, first + p->padding[2]);
        for (int64_t z = 0; z < p->size[0]; z++)
            for (int64_t y = 0; y < p->size[1]; y++) {
                int64_t number = (z + p->padding[0]) * p->room[1] + y + p->padding[1];
                Real *sorted = phase + number * p->room[2];
                Real *line = x + z * steps[0] + y * steps[1] + first * steps[2];
                if (!is_back) copy_line(sorted, line, count, step * steps[2]);
                else if (step == 1) copy_line(line, sorted, count, 1);
                else RL_ROLLED for (int64_t i = 0; i < count; i++) line[i * step] = sorted[i];
            }
    }
}

/* Operands: the input and its padded copy. A task is one channel of one sample. */
RL_KERNEL(rl_pad) {
    const Convolution *p = (const Convolution *)ref;
    const int64_t *steps = p->x_strides, channels = p->groups * p->channels;
    for (int64_t task = start; task < stop; task++) {
        Real *x = (Real *)RL_SHARED(0) + task / channels * steps[0] + task % channels * steps[1];
        Real *padded = (Real *)RL_SHARED(1) + task * VOLUME(p->room);
        if (VOLUME(p->room) > VOLUME(p->size)) rl_clear(padded, VOLUME(p->room) * sizeof(Real));
        copy_plane(padded, x, steps + 2, p, 0);
    }
    return 0;
}

/* Copies between a panel and the part of the output that it stands for, which may span samples. */
static void exchange(Real *panel, Real *y, const Convolution *p, int64_t first, int64_t columns,
                     int64_t filters, int writes) {
    int64_t windows = VOLUME(p->counts);
    for (int64_t j = 0, count; j < columns; j += count) {
        int64_t sample = (first + j) / windows, window = (first + j) % windows;
        Real *line = y + sample * p->groups * p->filters * windows + window;
        count = rl_min(columns - j, windows - window);
        for (int64_t f = 0; f < filters; f++, line += windows)
            copy_line(writes ? line : panel + f * WIDE + j, writes ? panel + f * WIDE + j : line,
                      count, 1);
    }
}

/* Operands: the padded input, the weight and the output. A task is a panel of windows, for `block`
   filters of one group. */
RL_KERNEL(rl_convolve) {
    const Convolution *p = (const Convolution *)ref;
    int64_t windows = VOLUME(p->counts), depth = p->channels * VOLUME(p->taps);
    int64_t offsets[CONV_DEPTH];
    int64_t panels = (p->samples * windows + WIDE - 1) / WIDE;
    int64_t blocks = (p->filters + p->block - 1) / p->block;
    Real *panel = (Real *)local, *spread = panel + CONV_DEPTH * WIDE + LANES;
    Run runs[WIDE];
    for (int64_t task = start; task < stop; task++) {
        int64_t first = task / p->groups / blocks % panels * WIDE;
        int64_t group = task / blocks % p->groups;
        int64_t filter = task % blocks * p->block, filters = rl_min(p->filters - filter, p->block);
        int64_t columns = rl_min(p->samples * windows - first, WIDE);
        int64_t group_size = p->channels * VOLUME(p->room);
        int64_t run_count = find_runs(runs, p, first, columns, p->groups * group_size);
        Real *y = (Real *)RL_SHARED(2) + (group * p->filters + filter) * windows;
        Real *w = (Real *)RL_SHARED(1) + (group * p->filters + filter) * depth;
        int is_direct = first % windows + columns <= windows && columns % LANES == 0;
        Matrix c = {y + first / windows * p->groups * p->filters * windows + first % windows,
                    windows, 1};
        if (!is_direct) c = (Matrix){spread, WIDE, 1};
        for (int64_t k = 0; k < depth; k += CONV_DEPTH) {
            int64_t rows = rl_min(depth - k, CONV_DEPTH);
            if (task == start || depth > CONV_DEPTH) find_taps(offsets, p, k, rows);
            copy_windows(panel, WIDE, (Real *)RL_SHARED(0) + group * group_size, offsets, rows,
                         runs, run_count);
            p->multiply(&c, &(Matrix){w + k, depth, 1}, &(Matrix){panel, WIDE, 1}, filters,
                        (columns + LANES - 1) / LANES * LANES, rows, k > 0);
        }
        if (!is_direct) exchange(spread, y, p, first, columns, filters, 1);
    }
    return 0;
}

/* Operands: the padded input, the output and the partial sums, as [part][group][row][filter] with
   room for whole vectors of filters. A task is `block` rows of a group, over one part of the
   windows. */
RL_KERNEL(rl_convolve_to_weight) {
    const Convolution *p = (const Convolution *)ref;
    int64_t windows = VOLUME(p->counts), depth = p->channels * VOLUME(p->taps);
    int64_t offsets[CONV_DEPTH];
    int64_t blocks = (depth + p->block - 1) / p->block, group_size = p->channels * VOLUME(p->room);
    int64_t width = (p->filters + LANES - 1) / LANES * LANES, stride = CONV_PANEL + LANES;
    Real *outputs = (Real *)local, *panel = outputs + CONV_PANEL * WIDE;
    Run runs[CONV_PANEL];
    for (int64_t task = start; task < stop; task++) {
        int64_t k = task % blocks * p->block, rows = rl_min(depth - k, p->block);
        int64_t group = task / blocks % p->groups;
        int64_t part = task / blocks / p->groups, units = (p->samples * windows + WIDE - 1) / WIDE;
        int64_t begin = part * units / p->parts * WIDE;
        int64_t end = rl_min((part + 1) * units / p->parts * WIDE, p->samples * windows);
        Real *sums = (Real *)RL_SHARED(2) + (task / blocks * depth + k) * width;
        find_taps(offsets, p, k, rows);
        for (int64_t first = begin; first < end; first += CONV_PANEL) {
            int64_t columns = rl_min(end - first, CONV_PANEL);
            int64_t run_count = find_runs(runs, p, first, columns, p->groups * group_size);
            copy_windows(panel, stride, (Real *)RL_SHARED(0) + group * group_size, offsets, rows,
                         runs, run_count);
            for (int64_t filter = 0; filter < width; filter += WIDE) {
                int64_t wide = rl_min(width - filter, WIDE);
                for (int64_t j = 0, count; j < columns; j += count) {
                    int64_t sample = (first + j) / windows, window = (first + j) % windows;
                    Real *y = (Real *)RL_SHARED(1) +
                              ((sample * p->groups + group) * p->filters + filter) * windows;
                    count = rl_min(columns - j, windows - window);
                    p->pack(outputs + j * wide, wide, &(Matrix){y + window, 1, windows}, count,
                            rl_min(p->filters - filter, WIDE));
                }
                p->multiply(&(Matrix){sums + filter, width, 1}, &(Matrix){panel, stride, 1},
                            &(Matrix){outputs, wide, 1}, rows, wide, columns, first > begin);
            }
        }
    }
    return 0;
}

/* Operands: those partial sums and the weight. A task is a vector of rows of a group. */
RL_KERNEL(rl_finish_weight) {
    const Convolution *p = (const Convolution *)ref;
    int64_t depth = p->channels * VOLUME(p->taps), blocks = (depth + LANES - 1) / LANES;
    int64_t width = (p->filters + LANES - 1) / LANES * LANES;
    for (int64_t task = start; task < stop; task++) {
        int64_t group = task / blocks, first = task % blocks * LANES;
        int64_t end = rl_min(first + LANES, depth);
        for (int64_t filter = 0; filter < width; filter += LANES)
            for (int64_t k = first; k < end; k++) {
                const Real *sums = (Real *)RL_SHARED(0) + (group * depth + k) * width + filter;
                Real *w = (Real *)RL_SHARED(1) + (group * p->filters + filter) * depth + k;
                Vector total = {0};
                RL_ROLLED for (int64_t part = 0; part < p->parts; part++)
                    total += AT(sums + part * p->groups * depth * width);
                RL_ROLLED for (int64_t i = 0; i < rl_min(p->filters - filter, LANES); i++)
                    w[i * depth] = total[i];
            }
    }
    return 0;
}

#define LANE(i, unused) (i)

/* The reverse of `copy_windows`. Neighbouring additions go to different channels, since one that
   overlaps the last would wait for its store. */
static void add_windows(Real *padded, const Real *panel, const int64_t *offsets, int64_t rows,
                        int64_t taps, const Run *runs, int64_t run_count) {
    for (int64_t tap = 0; tap < rl_min(taps, rows); tap++)
        for (const Run *run = runs; run < runs + run_count; run++) {
            Mask is_used = (Mask){EACH_LANE(LANE, 0)} < (Whole)run->count;
            Real *window = padded + run->start;
            const Real *column = panel + run->column;
            for (int64_t k = tap; k < rows; k += taps)
                AT(window + offsets[k]) += (Vector)((Mask)AT(column + k * WIDE) & is_used);
        }
}

/* Operands: the output, the weight and the input. A task is `block` channels of a group, for
   `parts` samples, whose padded form it adds up in its own memory. */
RL_KERNEL(rl_convolve_to_input) {
    const Convolution *p = (const Convolution *)ref;
    int64_t windows = VOLUME(p->counts), taps = VOLUME(p->taps), offsets[CONV_DEPTH];
    int64_t blocks = (p->channels + p->block - 1) / p->block;
    Real *panel = (Real *)local, *spread = panel + CONV_DEPTH * WIDE + LANES;
    Real *padded = spread + p->filters * WIDE;
    Run runs[WIDE];
    for (int64_t task = start; task < stop; task++) {
        int64_t channel = task % blocks * p->block;
        int64_t channels = rl_min(p->channels - channel, p->block);
        int64_t group = task / blocks % p->groups, sample = task / blocks / p->groups * p->parts;
        int64_t samples = rl_min(p->samples - sample, p->parts);
        int64_t sample_size = channels * VOLUME(p->room);
        Real *y = (Real *)RL_SHARED(0) + (sample * p->groups + group) * p->filters * windows;
        Real *w = (Real *)RL_SHARED(1) + (group * p->filters * p->channels + channel) * taps;
        rl_clear(padded, (samples * sample_size + LANES) * sizeof(Real));
        for (int64_t first = 0; first < samples * windows; first += WIDE) {
            int64_t columns = rl_min(samples * windows - first, WIDE);
            int64_t run_count = find_runs(runs, p, first, columns, sample_size);
            exchange(spread, y, p, first, columns, p->filters, 0);
            for (int64_t k = 0; k < channels * taps; k += CONV_DEPTH) {
                int64_t rows = rl_min(channels * taps - k, CONV_DEPTH);
                if (!first || channels * taps > CONV_DEPTH) find_taps(offsets, p, k, rows);
                p->multiply(&(Matrix){panel, WIDE, 1}, &(Matrix){w + k, 1, p->channels * taps},
                            &(Matrix){spread, WIDE, 1}, rows,
                            (columns + LANES - 1) / LANES * LANES, p->filters, 0);
                add_windows(padded, panel, offsets, rows, taps, runs, run_count);
            }
        }
        for (int64_t plane = 0; plane < samples * channels; plane++) {
            int64_t number = ((sample + plane / channels) * p->groups + group) * p->channels +
                             channel + plane % channels;
            Real *x = (Real *)RL_SHARED(2) + number * VOLUME(p->size);
            const int64_t steps[] = {p->size[1] * p->size[2], p->size[2], 1};
            copy_plane(padded + plane * VOLUME(p->room), x, steps, p, 1);
        }
    }
    return 0;
}
