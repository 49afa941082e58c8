// Attention for many queries, in int8 on the matrix tile.
//
// Queries lie across the lanes, so the softmax needs no step between lanes, and its weights come out as a panel for
// the product with the values. Weights are rounded relative to the largest in their own block of keys, which keeps
// attention that is spread thinly. The means of the queries, keys and values are taken out and handled in float.
#include "kernels.h"

namespace tuned {
namespace {

constexpr int kKeys = 64;          // in a block
constexpr int kRows = 4;           // of a tile
constexpr int kLeastQueries = 64;  // for fewer, the streamed kernel is faster
constexpr float kFullWeight = kLaneLimit + kLaneOffset;
constexpr float kNever = -1e30f;

// The kernel for heads of one size.
template <int Size>
struct Tiled {
    static constexpr int kVectors = Size / kLanes;

    struct alignas(kCacheLine) KeyBlock {
        int8_t keys[kKeys][Size];
        Ints values[kKeys / 4][kVectors];  // each lane holds one channel of four keys
        float scales[kKeys], biases[kKeys];
        int32_t starts[kKeys];
    };

    // In shared memory, each head has this and then its blocks.
    struct alignas(kCacheLine) Head {
        Floats query_mean[kVectors], value_mean[kVectors], value_scale[kVectors];
        KeyBlock * blocks() { return reinterpret_cast<KeyBlock *>(this + 1); }
    };

    // The rows of one head of one sequence.
    struct Rows {
        const char * data;
        size_t stride;
        int64_t count;

        Rows(const ggml_tensor * t, int64_t head)
            : data(row_at<char>(t, 0, head % t->ne[2], head / t->ne[2])), stride(t->nb[1]), count(t->ne[1]) {}
        Floats at(int64_t row, int vector) const { return load<Floats>(data + row * stride + vector * sizeof(Floats)); }
        // Rows are too far apart for the processor to see what comes next.
        void prefetch(int64_t row) const {
            for (size_t line = 0; line < Size * sizeof(float); line += kCacheLine)
                __builtin_prefetch(data + row * stride + line);
        }
        // Any vector near the mean serves, so a sample of the rows is enough.
        void estimate_mean(Floats * mean) const {
            const int64_t step = ceil_div(count, 128);
            std::fill_n(mean, kVectors, Floats{});
            for (int64_t row = 0; row < count; row += step) {
                UNROLLED_FOR (int i = 0; i < kVectors; ++i) mean[i] += at(row, i) * (1.f / ceil_div(count, step));
            }
        }
        QuantizedRow quantize_centred(int64_t row, const Floats * mean, Floats * centred, int8_t * to,
                                      int limit) const {
            prefetch(row + 8);
            UNROLLED_FOR (int i = 0; i < kVectors; ++i) centred[i] = at(row, i) - mean[i];
            float work[Size];
            return quantize<Size>(reinterpret_cast<float *>(centred), work, to, Size, limit);
        }
    };

    static void pack_keys(Head & head, const Rows & queries, const Rows & keys, float scale) {
        Floats key_mean[kVectors], centred[kVectors];
        queries.estimate_mean(head.query_mean);
        keys.estimate_mean(key_mean);
        for (int64_t key = 0; key < round_up(keys.count, kKeys); ++key) {
            KeyBlock & block = head.blocks()[key / kKeys];
            const int at = key % kKeys;
            const QuantizedRow row =
                keys.quantize_centred(std::min(key, keys.count - 1), key_mean, centred, block.keys[at], 127);
            Floats with_mean{};
            UNROLLED_FOR (int i = 0; i < kVectors; ++i) with_mean += centred[i] * head.query_mean[i];
            block.scales[at] = row.scale * scale;
            block.starts[at] = row.start;
            block.biases[at] = key < keys.count ? sum_of(with_mean) * scale : kNever;
        }
    }

    static void pack_values(Head & head, const Rows & values) {
        Floats mean[kVectors], largest[kVectors]{}, inverse[kVectors];
        values.estimate_mean(mean);
        for (int64_t key = 0; key < values.count; ++key) {
            values.prefetch(key + 8);
            UNROLLED_FOR (int i = 0; i < kVectors; ++i) largest[i] = max(largest[i], abs(values.at(key, i) - mean[i]));
        }
        for (int i = 0; i < kVectors; ++i) {
            head.value_mean[i] = mean[i];
            head.value_scale[i] = max(largest[i], splat(1e-30f)) / 127;
            inverse[i] = 1 / head.value_scale[i];
        }
        for (int64_t key = 0; key < round_up(values.count, kKeys); key += 4) {
            Words four[kVectors]{};
            for (int64_t j = 0; j < std::min<int64_t>(4, values.count - key); ++j) {
                values.prefetch(key + j + 8);
                UNROLLED_FOR (int i = 0; i < kVectors; ++i) {
                    four[i] |= (Words(nearest((values.at(key + j, i) - mean[i]) * inverse[i])) & 255)
                               << uint32_t(8 * j);
                }
            }
            std::memcpy(head.blocks()[key / kKeys].values[key % kKeys / 4], four, sizeof four);
        }
    }

    // One panel of queries on its way through the blocks of keys. Scores are in units of log2.
    struct QueryPanel {
        Ints queries[Size / 4][kTileVectors];
        Floats query_scales[kTileVectors];
        Floats scores[kKeys][kTileVectors];
        Ints weights[kKeys / 4][kTileVectors];
        Floats block_top[kTileVectors], top[kTileVectors], total[kTileVectors];
        Floats keep[kTileVectors], take[kTileVectors];  // factors for the output so far, and for this block's
        Floats out[Size][kTileVectors];

        void start(const Head & head, const Rows & rows, int64_t first) {
            for (int column = 0; column < kPanelColumns; ++column) {
                Floats centred[kVectors];
                int8_t levels[Size];
                const int64_t row = std::min(first + column, rows.count - 1);
                query_scales[column / kLanes][column % kLanes] =
                    rows.quantize_centred(row, head.query_mean, centred, levels, kLaneLimit).scale;
                put_int8_column(reinterpret_cast<char *>(queries), column, levels, Size);
            }
            std::fill_n(top, kTileVectors, splat(kNever));
            std::fill_n(total, kTileVectors, Floats{});
            std::memset(out, 0, sizeof out);
        }

        __attribute__((noinline)) void score(const KeyBlock & block) {
            Floats largest[kTileVectors];
            UNROLLED_FOR (int c = 0; c < kTileVectors; ++c) largest[c] = splat(kNever);
            for (int key = 0; key < kKeys; key += kRows) {
                Ints sums[kRows][kTileVectors];
                UNROLLED_FOR (int r = 0; r < kRows; ++r) {
                    UNROLLED_FOR (int c = 0; c < kTileVectors; ++c) sums[r][c] = splat(block.starts[key + r]);
                }
                multiply_tile(sums, reinterpret_cast<char *>(queries), reinterpret_cast<const char *>(block.keys[key]),
                              Size, 4, Size / 4);
                UNROLLED_FOR (int r = 0; r < kRows; ++r) {
                    const float scale = block.scales[key + r], bias = block.biases[key + r];
                    UNROLLED_FOR (int c = 0; c < kTileVectors; ++c) {
                        const Floats value = to_floats(sums[r][c]) * query_scales[c] * scale + bias;
                        scores[key + r][c] = value;
                        largest[c] = max(largest[c], value);
                    }
                }
            }
            UNROLLED_FOR (int c = 0; c < kTileVectors; ++c) block_top[c] = largest[c];
        }

        // The mask has a row for each query, and this block of it is turned to lie like the scores.
        __attribute__((noinline)) void add_mask(const ggml_tensor * mask, int64_t head, int64_t sequence,
                                                int64_t first_query, int64_t first_key) {
            for (int c = 0; c < kTileVectors; ++c) {
                const uint16_t * rows[kLanes];
                for (int lane = 0; lane < kLanes; ++lane) {
                    const int64_t query = std::min(first_query + c * kLanes + lane, mask->ne[1] - 1);
                    rows[lane] = row_at<uint16_t>(mask, query, head, sequence) + first_key;
                }
                Floats largest = splat(kNever);
                for (int key = 0; key < kKeys; key += kLanes) {
                    Floats square[kLanes];
                    UNROLLED_FOR (int lane = 0; lane < kLanes; ++lane)
                        square[lane] = load_some_halves(rows[lane] + key, mask->ne[0] - first_key - key);
                    transpose(square);
                    UNROLLED_FOR (int i = 0; i < kLanes; ++i)
                        largest = max(largest, scores[key + i][c] += square[i] * kLog2e);
                }
                block_top[c] = largest;
            }
        }

        __attribute__((noinline)) void weigh() {
            for (int c = 0; c < kTileVectors; ++c) {
                const Floats largest = block_top[c];
                Ints block_total{};
                for (int key = 0; key < kKeys; key += 4) {
                    Ints four{};
                    UNROLLED_FOR (int j = 0; j < 4; ++j) {
                        four |= Ints(Words(nearest(exp2<true>(scores[key + j][c] - largest) * kFullWeight)) << 8 * j);
                    }
                    weights[key / 4][c] = four;
                    block_total = dot(block_total, four, splat(0x01010101));
                }
                const Floats new_top = max(top[c], largest);
                keep[c] = exp2(top[c] - new_top);
                take[c] = exp2(largest - new_top);
                top[c] = new_top;
                total[c] = total[c] * keep[c] + to_floats(block_total) * take[c];
            }
        }

        __attribute__((noinline)) void gather(const KeyBlock & block) {
            for (int channel = 0; channel < Size; channel += kRows) {
                Ints sums[kRows][kTileVectors]{};
                multiply_tile(sums, reinterpret_cast<char *>(weights),
                              reinterpret_cast<const char *>(block.values) + channel * 4, 4, Size * 4, kKeys / 4);
                UNROLLED_FOR (int r = 0; r < kRows; ++r) {
                    UNROLLED_FOR (int c = 0; c < kTileVectors; ++c) {
                        out[channel + r][c] = out[channel + r][c] * keep[c] + to_floats(sums[r][c]) * take[c];
                    }
                }
            }
        }

        void write(const Head & head, int column, float * to) const {
            const int c = column / kLanes, lane = column % kLanes;
            const float inverse = 1 / total[c][lane];
            for (int i = 0; i < kVectors; ++i) {
                Floats sum;
                UNROLLED_FOR (int j = 0; j < kLanes; ++j) sum[j] = out[i * kLanes + j][c][lane];
                store(to + i * kLanes, sum * inverse * head.value_scale[i] + head.value_mean[i]);
            }
        }
    };

    static bool add(Jobs & jobs, const ggml_tensor * node) {
        const ggml_tensor *q = node->src[0], *k = node->src[1], *v = node->src[2], *mask = node->src[3];
        const float scale = load<float>(node->op_params) * kLog2e;
        const int64_t heads = q->ne[2] * q->ne[3], blocks = ceil_div(k->ne[1], kKeys),
                      panels = ceil_div(q->ne[1], kPanelColumns);
        const size_t head_size = sizeof(Head) + blocks * sizeof(KeyBlock);
        jobs.push_back({2 * heads, 0, heads * head_size, [=](int64_t task, Worker &, char * shared) {
            const int64_t index = task % heads;
            Head & head = *reinterpret_cast<Head *>(shared + index * head_size);
            task < heads ? pack_keys(head, {q, index}, {k, index}, scale) : pack_values(head, {v, index});
        }});
        jobs.push_back(
            {heads * panels, sizeof(QueryPanel), heads * head_size, [=](int64_t task, Worker & worker, char * shared) {
            const int64_t index = task / panels, first = task % panels * kPanelColumns;
            Head & head = *reinterpret_cast<Head *>(shared + index * head_size);
            QueryPanel & panel = *reinterpret_cast<QueryPanel *>(worker.scratch);
            panel.start(head, {q, index}, first);
            for (int64_t block = 0; block < blocks; ++block) {
                panel.score(head.blocks()[block]);
                if (mask)
                    panel.add_mask(mask, index % q->ne[2] % mask->ne[2], index / q->ne[2] % mask->ne[3], first,
                                   block * kKeys);
                panel.weigh();
                panel.gather(head.blocks()[block]);
            }
            for (int column = 0; column < std::min<int64_t>(kPanelColumns, q->ne[1] - first); ++column) {
                panel.write(head, column, row_at(node, index % q->ne[2], first + column, index / q->ne[2]));
            }
        }});
        return true;
    }
};

}  // namespace

bool add_tiled_attention(Jobs & jobs, const ggml_tensor * node) {
    const ggml_tensor * q = node->src[0];
    const bool may_round = ggml_flash_attn_ext_get_prec(node) != GGML_PREC_F32;
    if (!may_round || !has_float_rows(node->src[1]) || !has_float_rows(node->src[2])) return false;
    if (q->ne[0] == 128) return Tiled<128>::add(jobs, node);
    return q->ne[0] == 64 && q->ne[1] >= kLeastQueries && Tiled<64>::add(jobs, node);
}

}  // namespace tuned
