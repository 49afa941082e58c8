// Attention in float for a few queries at a time, which reads keys and values once, as they lie in a cache.
// Keys after the last that a query may see are not read at all.
#include "kernels.h"

namespace tuned {
namespace {

constexpr int kHeadSize = 64;
constexpr int kMostQueries = kLanes == 16 ? 5 : 2;  // as many as have registers for their sums
constexpr int kPart = 32;                           // values that share a scale
constexpr int kPartVectors = kPart / kLanes, kParts = kHeadSize / kPart;
constexpr uint16_t kHidden = 0xfc00;  // minus infinity in f16
constexpr int kRowsAhead = 32;

struct FloatRow {
    static constexpr int size = kHeadSize * 4;
    static Floats vector(const char * row, int part, int i) {
        return load<Floats>(row + (part * kPart + i * kLanes) * 4);
    }
    static float scale(const char *, int) { return 1; }
};

struct HalfRow {
    static constexpr int size = kHeadSize * 2;
    static Floats vector(const char * row, int part, int i) {
        return load_halves(row + (part * kPart + i * kLanes) * 2);
    }
    static float scale(const char *, int) { return 1; }
};

struct Q8Row {
    static constexpr int block = 2 + kPart, size = kParts * block;
    static Floats vector(const char * row, int part, int i) { return load_bytes(row + part * block + 2 + i * kLanes); }
    static float scale(const char * row, int part) { return widen_half(load<uint16_t>(row + part * block)); }
};

template <class Row>
INLINE void prefetch_row(const char * row) {
    UNROLLED_FOR (int line = 0; line < Row::size; line += kCacheLine) __builtin_prefetch(row + line);
}

template <class Row, int Queries>
void attend(const ggml_tensor * node, int64_t first, int64_t head, int64_t sequence, float * scratch) {
    const ggml_tensor *q = node->src[0], *k = node->src[1], *v = node->src[2], *mask = node->src[3];
    const float scale = load<float>(node->op_params) * kLog2e;
    const uint16_t * masks[Queries]{};
    float * weights[Queries];
    Floats queries[Queries][kParts][kPartVectors];
    int64_t keys = mask ? 0 : k->ne[1];
    for (int r = 0; r < Queries; ++r) {
        weights[r] = scratch + r * round_up(k->ne[1], kLanes);
        std::memcpy(queries[r], row_at(q, first + r, head, sequence), sizeof queries[r]);
        if (!mask) continue;
        masks[r] = row_at<uint16_t>(mask, first + r, head % mask->ne[2], sequence % mask->ne[3]);
        int64_t seen = k->ne[1];
        while (seen >= keys + 4 && load<uint64_t>(masks[r] + seen - 4) == kHidden * 0x0001000100010001ull) seen -= 4;
        while (seen > keys && masks[r][seen - 1] == kHidden) --seen;
        keys = seen;
    }

    const char *key_rows = row_at<char>(k, 0, head, sequence), *value_rows = row_at<char>(v, 0, head, sequence);
    const size_t key_stride = k->nb[1], value_stride = v->nb[1];
    Floats top[Queries];
    std::fill_n(top, Queries, splat(-1e30f));
    for (int64_t start = 0; start < keys; start += kLanes) {
        const int count = std::min<int64_t>(kLanes, keys - start);
        Floats products[Queries][kLanes];
        const char * row = key_rows + start * key_stride;
        UNROLLED_FOR (int j = 0; j < kLanes; ++j) {
            prefetch_row<Row>(row + kRowsAhead * key_stride);
            UNROLLED_FOR (int part = 0; part < kParts; ++part) {
                UNROLLED_FOR (int r = 0; r < Queries; ++r) {
                    Floats sum = Row::vector(row, part, 0) * queries[r][part][0];
                    UNROLLED_FOR (int i = 1; i < kPartVectors; ++i)
                        sum += Row::vector(row, part, i) * queries[r][part][i];
                    products[r][j] = part ? products[r][j] + sum * Row::scale(row, part) : sum * Row::scale(row, part);
                }
            }
            if (j + 1 < count) row += key_stride;
        }
        UNROLLED_FOR (int r = 0; r < Queries; ++r) {
            Floats bias{};
            if (count < kLanes) {
                for (int j = 0; j < kLanes; ++j)
                    bias[j] = j >= count ? -INFINITY : mask ? widen_half(masks[r][start + j]) : 0;
            } else if (mask) {
                bias = load_halves(masks[r] + start);
            }
            const Floats score = sums_of(products[r]) * scale + bias * kLog2e;
            store(weights[r] + start, score);
            top[r] = max(top[r], score);
        }
    }

    for (int key = 0; key < kRowsAhead; ++key) prefetch_row<Row>(value_rows + key * value_stride);
    float totals[Queries];
    for (int r = 0; r < Queries; ++r) {
        const float largest = max_of(top[r]);
        Floats total{};
        for (int64_t start = 0; start < keys; start += kLanes) {
            const Floats below = load<Floats>(weights[r] + start) - largest;
            const Floats weight = below < -60.f ? Floats{} : exp2(below);  // exact zeros, and no denormals later
            store(weights[r] + start, weight);
            total += weight;
        }
        totals[r] = sum_of(total);
    }

    Floats sums[Queries][kParts][kPartVectors]{};
    for (int64_t key = 0; key < keys; ++key) {
        const char * row = value_rows + key * value_stride;
        prefetch_row<Row>(row + kRowsAhead * value_stride);
        UNROLLED_FOR (int part = 0; part < kParts; ++part) {
            UNROLLED_FOR (int r = 0; r < Queries; ++r) {
                const Floats weight = splat(weights[r][key]) * splat(Row::scale(row, part));
                UNROLLED_FOR (int i = 0; i < kPartVectors; ++i) sums[r][part][i] += Row::vector(row, part, i) * weight;
            }
        }
    }
    UNROLLED_FOR (int r = 0; r < Queries; ++r) {
        const float inverse = totals[r] == 0 ? 0 : 1 / totals[r];
        UNROLLED_FOR (int i = 0; i < kHeadSize / kLanes; ++i) {
            store(row_at(node, head, first + r, sequence) + i * kLanes,
                  sums[r][i / kPartVectors][i % kPartVectors] * inverse);
        }
    }
}

template <class Row>
bool add(Jobs & jobs, const ggml_tensor * node) {
    const ggml_tensor * q = node->src[0];
    const int64_t groups = ceil_div(q->ne[1], kMostQueries);
    const size_t scratch = kMostQueries * round_up(node->src[1]->ne[1], kLanes) * sizeof(float);
    jobs.push_back({groups * q->ne[2] * q->ne[3], scratch, 0, [=](int64_t task, Worker & worker, char *) {
        const int64_t first = task % groups * kMostQueries, head = task / groups;
        with_constant<kMostQueries>(q->ne[1] - first, [&](auto queries) {
            attend<Row, queries>(node, first, head % q->ne[2], head / q->ne[2],
                                 reinterpret_cast<float *>(worker.scratch));
        });
    }});
    return true;
}

}  // namespace

bool add_streamed_attention(Jobs & jobs, const ggml_tensor * node) {
    if (node->src[0]->ne[0] != kHeadSize) return false;
    switch (node->src[1]->type) {
        case GGML_TYPE_F32: return add<FloatRow>(jobs, node);
        case GGML_TYPE_F16: return add<HalfRow>(jobs, node);
        case GGML_TYPE_Q8_0: return add<Q8Row>(jobs, node);
        default: return false;
    }
}

}  // namespace tuned
