// For a fused engine: Decode and the search for candidates in one kernel, on the last convolutions' outputs as they
// lie. It equals `steps/decoding.py`, and is compiled after nms.cu, whose `suppress` follows it.

#define DECODE_THREADS 128
#define LOWEST (-__uint_as_float(0x7f800000))
#define EXTRAS_AT_ONCE 12  // whole keypoints, of either size

enum Function { NONE, SIGMOID, TANH, EXP, SQUARE, SIGMOID_SQUARE, SOFTMAX };

// Some channels of one cell. They lie in groups of 2 to the power of `shift`.
struct Channels {
    const char* group;  // the one that holds the first of them, in the batch's first picture
    int item_bytes, group_bytes;
    int lane;  // the first one's place in that group
    short shift, halves;
};

struct Scoring {
    int activation;
    float power, temperature;
    float least;  // no smaller number can pass the threshold; under a softmax, it counts from the largest
};

struct ExtraCoding {
    int turns;  // it is a box's angle
    int width, point_size, activation;
    float scale, offset, input[2];
};

struct DecodeJob {
    SelectJob select;
    const Channels *boxes, *scores, *objectness, *extras;  // of each row; the last two may be missing
    const float2* priors;                                  // each row's start, span and size
    float* table;                                          // if set, every score is written here, and none is listed
    float* extras_table;
    Scoring of_scores, of_objectness;
    ExtraCoding of_extras;
    int columns, first;  // of the scores, with any background
    int edges, bins, swapped, centre, size, clip;
    float growth[2], most, root_floor;
};

__device__ Channels of_this_picture(Channels channels) {
    channels.group += (long long)blockIdx.y * channels.item_bytes;
    return channels;
}

__device__ const char* address_of(const Channels& channels, int index, int bytes) {
    const int at = channels.lane + index, lane = at & ((1 << channels.shift) - 1);
    return channels.group + (long long)(at >> channels.shift) * channels.group_bytes + lane * bytes;
}

__device__ float half_at(const Channels& channels, int index) {
    return from_half(*(const unsigned short*)address_of(channels, index, 2));
}

__device__ float float_at(const Channels& channels, int index) { return *(const float*)address_of(channels, index, 4); }

__device__ float number(const Channels& channels, int index) {
    return channels.halves ? half_at(channels, index) : float_at(channels, index);
}

struct Eight {
    float at[8];
};

__device__ bool lie_side_by_side(const Channels& channels) { return channels.halves && channels.shift > 2; }

// Where the eight numbers begin that one load gives together with this one.
__device__ int start_of(const Channels& channels, int index) {
    return lie_side_by_side(channels) ? index - (channels.lane + index) % 8 : index;
}

// A row's time goes in waiting for its loads, so eight are made at once. Those outside `first` to `end` are -infinity.
__device__ Eight eight_from(const Channels& channels, int start, int first, int end) {
    Eight eight;
    if (lie_side_by_side(channels)) {
        const uint4 word = ((const uint4*)channels.group)[(unsigned)(channels.lane + start) / 8];
        const unsigned pairs[4] = {word.x, word.y, word.z, word.w};
#pragma unroll
        for (int at = 0; at < 8; at++) eight.at[at] = from_half(pairs[at / 2] >> at % 2 * 16);
    } else if (channels.halves) {
#pragma unroll
        for (int at = 0; at < 8; at++) eight.at[at] = half_at(channels, min(start + at, end - 1));
    } else {
#pragma unroll
        for (int at = 0; at < 8; at++) eight.at[at] = float_at(channels, min(start + at, end - 1));
    }
    if (start < first || start + 8 > end) {
#pragma unroll
        for (int at = 0; at < 8; at++) eight.at[at] = start + at >= first && start + at < end ? eight.at[at] : LOWEST;
    }
    return eight;
}

__device__ float larger_of(float best, const Eight& eight) {
#pragma unroll
    for (int at = 0; at < 8; at++) best = fmaxf(best, eight.at[at]);
    return best;
}

// Most rows of a head without objectness end here.
__device__ float largest(const Channels& channels, int first, int end) {
    float best = LOWEST;
    int start = start_of(channels, first);
    if (lie_side_by_side(channels) && start == first) {  // with no branch between them, five loads wait together
#pragma unroll 5
        for (; start + 8 <= end; start += 8) best = larger_of(best, eight_from(channels, start, start, start + 8));
    }
#pragma unroll 1
    for (; start < end; start += 8) best = larger_of(best, eight_from(channels, start, first, end));
    return best;
}

__device__ float apply(int function, float value) {
    if (function == SIGMOID || function == SIGMOID_SQUARE) value = 1 / (1 + expf(-value));
    if (function == SQUARE || function == SIGMOID_SQUARE) return value * value;
    return function == TANH ? tanhf(value) : function == EXP ? expf(value) : value;
}

// A softmax also needs the row's `top` number and its `total`.
__device__ float score_of(const DecodeJob& job, const Scoring& scoring, float value, float top, float total) {
    float score = scoring.activation == SOFTMAX ? expf((value - top) / scoring.temperature) / total
                                                : apply(scoring.activation, value / scoring.temperature);
    if (scoring.power < 1) score = larger(score, job.root_floor);
    return scoring.power == 1 ? score : powf(score, scoring.power);
}

__device__ float mean_bin(const Channels& channels, int first, int bins) {
    const float top = largest(channels, first, first + bins);
    float total = 0, weighted = 0;
#pragma unroll 1
    for (int start = start_of(channels, first); start < first + bins; start += 8) {
        const Eight eight = eight_from(channels, start, first, first + bins);
#pragma unroll
        for (int at = 0; at < 8; at++) {
            const float share = expf(eight.at[at] - top);
            total += share, weighted += share * (start + at - first);
        }
    }
    return weighted / total;
}

__device__ float4 box_of(const DecodeJob& job, unsigned row) {
    const Channels channels = of_this_picture(job.boxes[row]);
    const float2 start = job.priors[3 * row], span = job.priors[3 * row + 1], size = job.priors[3 * row + 2];
    float code[4];
    if (job.bins > 1) {
#pragma unroll 1
        for (int at = 0; at < 4; at++) code[at] = mean_bin(channels, (at ^ job.swapped) * job.bins, job.bins);
    } else {
        for (int at = 0; at < 4; at++) code[at] = number(channels, at ^ job.swapped);
    }
    const float x = start.x + span.x * apply(job.centre, code[0]), y = start.y + span.y * apply(job.centre, code[1]);
    const float across = size.x * apply(job.size, smaller(code[2] * job.growth[0], job.most));
    const float down = size.y * apply(job.size, smaller(code[3] * job.growth[1], job.most));
    const float4 box = job.edges ? make_float4(x, y, start.x + across, start.y + down)
                                 : make_float4(x - across / 2, y - down / 2, x + across / 2, y + down / 2);
    if (!job.clip) return box;
    return make_float4(smaller(larger(box.x, 0), 1), smaller(larger(box.y, 0), 1), smaller(larger(box.z, 0), 1),
                       smaller(larger(box.w, 0), 1));
}

// Writes the rotated box, in the input's pixels, and returns its hull.
__device__ float4 turn(const DecodeJob& job, unsigned row, float4 box, float* rotated) {
    const ExtraCoding& coding = job.of_extras;
    const float angle = apply(coding.activation, number(of_this_picture(job.extras[row]), 0)) * coding.scale + coding.offset;
    const float cos = cosf(angle), sin = sinf(angle), width = coding.input[0], height = coding.input[1];
    const float2 pivot = job.priors[3 * row];
    const float dx = ((box.x + box.z) / 2 - pivot.x) * width, dy = ((box.y + box.w) / 2 - pivot.y) * height;
    const float x = pivot.x * width + dx * cos - dy * sin, y = pivot.y * height + dx * sin + dy * cos;
    const float along = (box.z - box.x) * width, across = (box.w - box.y) * height;
    rotated[0] = x, rotated[1] = y, rotated[2] = along, rotated[3] = across, rotated[4] = angle;
    const float right = (fabsf(along * cos) + fabsf(across * sin)) / 2, down = (fabsf(along * sin) + fabsf(across * cos)) / 2;
    return make_float4((x - right) / width, (y - down) / height, (x + right) / width, (y + down) / height);
}

// Keypoints, or a mask's weights. A store could alias the next load, so several are loaded before any is stored.
__device__ void write_extras(const DecodeJob& job, unsigned row, float* numbers) {
    const ExtraCoding& coding = job.of_extras;
    const Channels channels = of_this_picture(job.extras[row]);
    const float2 start = job.priors[3 * row], size = job.priors[3 * row + 2];
    for (int first = 0; first < coding.width; first += EXTRAS_AT_ONCE) {
        float loaded[EXTRAS_AT_ONCE];
#pragma unroll
        for (int at = 0; at < EXTRAS_AT_ONCE; at++) loaded[at] = number(channels, min(first + at, coding.width - 1));
#pragma unroll
        for (int at = 0; at < EXTRAS_AT_ONCE; at++) {
            const int axis = coding.point_size == 3 ? at % 3 : coding.point_size ? at % 2 : 2;
            const float moved = loaded[at] * coding.scale + coding.offset;
            const float placed = axis ? start.y + size.y * moved : start.x + size.x * moved;
            if (first + at < coding.width) numbers[first + at] = axis < 2 ? placed : apply(coding.activation, loaded[at]);
        }
    }
}

__device__ void list_candidate(const SelectJob& job, float score, unsigned place) {
    const unsigned slot = atomicAdd(job.key_counts + blockIdx.y, 1u);
    job.keys[(long long)blockIdx.y * job.key_capacity + slot] = (Key)__float_as_uint(score) << 32 | ~place;
}

// A thread for each row; the grid's y is the picture. Only the boxes and extras of candidates are written.
extern "C" __global__ void __launch_bounds__(DECODE_THREADS) decode(DecodeJob job) {
    const unsigned row = blockIdx.x * DECODE_THREADS + threadIdx.x;
    const int classes = job.select.classes;
    if (row >= job.select.box_count) return;
    float objectness = 1;
    if (job.objectness) {
        const float value = number(of_this_picture(job.objectness[row]), 0);
        if (value < job.of_objectness.least) return;
        objectness = score_of(job, job.of_objectness, value, 0, 1);
    }
    const Channels channels = of_this_picture(job.scores[row]);
    const bool softmax = job.of_scores.activation == SOFTMAX;
    const float top = softmax ? largest(channels, 0, job.columns) : 0, least = job.of_scores.least + top;
    if (!job.table && largest(channels, job.first, job.first + classes) < least) return;
    float total = 0;
#pragma unroll 1
    for (int start = start_of(channels, 0); softmax && start < job.columns; start += 8) {
        const Eight eight = eight_from(channels, start, 0, job.columns);
#pragma unroll
        for (int at = 0; at < 8; at++) total += expf((eight.at[at] - top) / job.of_scores.temperature);
    }

    const long long place = (long long)blockIdx.y * job.select.box_count + row;
    float best = job.select.score_threshold;
    int best_column = -1;
#pragma unroll 1
    for (int start = start_of(channels, job.first); start < job.first + classes; start += 8) {
        const Eight eight = eight_from(channels, start, job.first, job.first + classes);
        unsigned hopeful = 0;
#pragma unroll
        for (int at = 0; at < 8; at++) hopeful |= !(eight.at[at] < least) << at;
        for (; hopeful; hopeful &= hopeful - 1) {
            const int column = start + __ffs(hopeful) - 1 - job.first;
            if (column < 0 || column >= classes) continue;
            const float value = number(channels, job.first + column);
            const float score = score_of(job, job.of_scores, value, top, total) * objectness;
            if (job.table) {
                job.table[place * classes + column] = score;
            } else if (score > job.select.score_threshold) {
                if (!job.select.best_class_only) list_candidate(job.select, score, row * classes + column);
                if (score > best) best = score, best_column = column;
            }
        }
    }
    if (best_column >= 0 && job.select.best_class_only) list_candidate(job.select, best, row * classes + best_column);
    if (best_column < 0 && !job.table) return;
    const float4 box = box_of(job, row);
    ((float4*)job.select.boxes)[place] = job.of_extras.turns ? turn(job, row, box, job.extras_table + 5 * place) : box;
    if (job.extras && !job.of_extras.turns) write_extras(job, row, job.extras_table + job.of_extras.width * place);
}
