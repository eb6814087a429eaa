// Greedy NMS, equal to `nms.select` for any number of candidates, and the way from there to the picture's pixels.
// It is compiled after resize.cu, whose Geometry it reads.

#define NMS_THREADS 256
#define NMS_WARPS (NMS_THREADS / 32)
#define SCORES_PER_THREAD 4
#define HELD 2  // candidates that each thread keeps in registers; further ones stay in memory

// A candidate: its score above the complement of its place among all scores. The largest is the best, and 0 is none.
typedef unsigned long long Key;

// Each picture's result is a count, padded to the size of a Found, and then that many of these.
struct Found {
    float x1, y1, x2, y2, score;
    int column;
};

struct Report {
    Found* found;  // in host memory
    const char* geometries;
    int geometry_bytes;
    int width, height;  // of the network's input
    int capacity;       // detections for each picture
};

struct SelectJob {
    Report report;
    const float4* boxes;
    const float* scores;
    Key* keys;
    unsigned* key_counts;  // zero between runs
    int* kept_columns;
    int box_count, classes, key_capacity;
    int max_per_class, best_class_only, class_agnostic;
    float score_threshold, iou_threshold;
};

enum NumberType { FLOAT32, INT32, INT64 };

struct CollectJob {
    Report report;
    const void* counts;
    const float4* boxes;
    const float* scores;
    const void* columns;
    int count_type, column_type, classes, max_per_class;
    float score_threshold;
};

// Unlike fmaxf and fminf, and like NumPy, these hand a NaN on.
__device__ float larger(float a, float b) { return a > b || a != a ? a : b; }
__device__ float smaller(float a, float b) { return a < b || a != a ? a : b; }

__device__ float area(float4 box) { return larger(box.z - box.x, 0) * larger(box.w - box.y, 0); }

__device__ float iou(float4 a, float4 b) {
    const float shared =
        larger(smaller(a.z, b.z) - larger(a.x, b.x), 0) * larger(smaller(a.w, b.w) - larger(a.y, b.y), 0);
    return shared > 0 ? shared / larger(area(a) + area(b) - shared, 1e-30f) : 0;
}

__device__ float to_picture(float fraction, int size, int start, float scale, float limit) {
    return smaller(larger((fraction * size - start) * scale, 0), limit);
}

__device__ Geometry geometry_of(const Report& report, int item) {
    return *(const Geometry*)(report.geometries + (long long)item * report.geometry_bytes);
}

// Boxes that lie outside the picture come out empty, and the host drops them.
__device__ void write_found(const Report& report, const Geometry& at, Found* to, float4 box, float score, int column) {
    float2* pairs = (float2*)to;  // fewer, wider writes across the bus
    pairs[0] = make_float2(to_picture(box.x, report.width, at.left, at.scale_x, at.picture_width),
                           to_picture(box.y, report.height, at.top, at.scale_y, at.picture_height));
    pairs[1] = make_float2(to_picture(box.z, report.width, at.left, at.scale_x, at.picture_width),
                           to_picture(box.w, report.height, at.top, at.scale_y, at.picture_height));
    pairs[2] = make_float2(score, __int_as_float(column));
}

// Lists the scores above the threshold, in any order. The grid's y is the picture.
extern "C" __global__ void __launch_bounds__(NMS_THREADS) find_candidates(SelectJob job) {
    const unsigned total = (unsigned)job.box_count * job.classes;
    const float* scores = job.scores + (long long)blockIdx.y * total;
    const unsigned first = blockIdx.x * NMS_THREADS * SCORES_PER_THREAD + threadIdx.x;
    float loaded[SCORES_PER_THREAD];
    for (int step = 0; step < SCORES_PER_THREAD; step++) {
        const unsigned place = first + step * NMS_THREADS;
        loaded[step] = place < total ? scores[place] : -1;
    }
    for (int step = 0; step < SCORES_PER_THREAD; step++) {
        const unsigned place = first + step * NMS_THREADS;
        const float score = loaded[step];
        if (!(score > job.score_threshold)) continue;
        bool wanted = true;
        if (job.best_class_only) {
            const unsigned row = place - place % job.classes;
#pragma unroll 16
            for (unsigned other = row; other < row + job.classes; other++) {
                const float rival = scores[other];
                wanted &= other < place ? rival < score : rival <= score;
            }
        }
        if (wanted) {
            const unsigned slot = atomicAdd(job.key_counts + blockIdx.y, 1u);
            job.keys[(long long)blockIdx.y * job.key_capacity + slot] = (Key)__float_as_uint(score) << 32 | ~place;
        }
    }
}

struct Candidate {
    Key key;
    float4 box;
    int column;
};

__device__ Candidate unpack(Key key, const float4* boxes, unsigned classes) {
    const unsigned place = key ? ~(unsigned)key : 0;
    const Candidate candidate = {key, boxes[place / classes], (int)(place % classes)};
    return candidate;
}

__device__ bool falls_to(const Candidate& best, bool class_full, const Candidate& other, const SelectJob& job) {
    const bool same_class = other.column == best.column;
    if (other.key == best.key || (same_class && class_full)) return true;
    return (same_class || job.class_agnostic) && iou(best.box, other.box) > job.iou_threshold;
}

// Rounds alternate between two rows of `winners`, which saves a barrier.
__device__ Key block_maximum(Key key, Key* winners) {
    for (int lanes = 16; lanes; lanes /= 2) {
        const Key other = __shfl_xor_sync(0xffffffff, key, lanes);
        key = other > key ? other : key;
    }
    if (threadIdx.x % 32 == 0) winners[threadIdx.x / 32] = key;
    __syncthreads();
    for (int warp = 0; warp < NMS_WARPS; warp++) key = winners[warp] > key ? winners[warp] : key;
    return key;
}

// One block for each picture. Each round keeps the best candidate left and strikes out those that it suppresses.
// Nothing is sorted, so there is no cap on candidates, and the rounds are only as many as the detections.
extern "C" __global__ void __launch_bounds__(NMS_THREADS) suppress(SelectJob job) {
    __shared__ Key winners[2][NMS_WARPS];
    const int item = blockIdx.x, thread = threadIdx.x, capacity = job.report.capacity;
    const float4* boxes = job.boxes + (long long)item * job.box_count;
    Key* keys = job.keys + (long long)item * job.key_capacity;
    int* kept_columns = job.kept_columns + item * capacity;
    Found* found = job.report.found + item * (capacity + 1);
    const Geometry geometry = geometry_of(job.report, item);
    const int count = job.key_counts[item];

    Candidate held[HELD];
    for (int slot = 0; slot < HELD; slot++) {
        const int at = slot * NMS_THREADS + thread;
        held[slot] = unpack(at < count ? keys[at] : 0, boxes, job.classes);
    }
    const int spilled = HELD * NMS_THREADS + thread;
    int spilled_end = count;

    Candidate best = {};
    bool class_full = false;
    int kept = 0;
    for (; kept < capacity; kept++) {
        Key mine = 0;
        for (int slot = 0; slot < HELD; slot++) {
            if (kept && held[slot].key && falls_to(best, class_full, held[slot], job)) held[slot].key = 0;
            mine = held[slot].key > mine ? held[slot].key : mine;
        }
        int survivors_end = spilled;  // each thread closes the gaps in its own share
        for (int at = spilled; at < spilled_end; at += NMS_THREADS) {
            const Key key = keys[at];
            if (kept && falls_to(best, class_full, unpack(key, boxes, job.classes), job)) continue;
            if (survivors_end != at) keys[survivors_end] = key;
            survivors_end += NMS_THREADS;
            mine = key > mine ? key : mine;
        }
        spilled_end = survivors_end;

        const Key winner = block_maximum(mine, winners[kept % 2]);
        if (!winner) break;
        best = unpack(winner, boxes, job.classes);
        if (thread == NMS_THREADS - 1) {  // the thread that is least likely to hold a candidate
            write_found(job.report, geometry, found + 1 + kept, best.box, __uint_as_float(winner >> 32), best.column);
        }
        if (job.max_per_class < capacity) {
            if (thread == kept % NMS_THREADS) kept_columns[kept] = best.column;
            int of_class = 0;
            for (int at = thread; at - thread <= kept; at += NMS_THREADS) {
                of_class += __syncthreads_count(at <= kept && kept_columns[at] == best.column);
            }
            class_full = of_class >= job.max_per_class;
        }
    }
    if (thread == 0) {
        *(int*)found = kept;
        job.key_counts[item] = 0;
    }
}

__device__ int read_number(const void* numbers, int type, int at) {
    if (type == FLOAT32) return (int)((const float*)numbers)[at];
    return type == INT32 ? ((const int*)numbers)[at] : (int)((const long long*)numbers)[at];
}

// Reports what a graph's own NMS chose: `pipeline.chosen_by_graph`. One block for each picture.
extern "C" __global__ void __launch_bounds__(NMS_THREADS) collect(CollectJob job) {
    const int item = blockIdx.x, capacity = job.report.capacity, first = item * capacity;
    const int count = max(0, min(read_number(job.counts, job.count_type, item), capacity));
    const Geometry geometry = geometry_of(job.report, item);
    Found* found = job.report.found + item * (capacity + 1);
    for (int at = threadIdx.x; at < count; at += NMS_THREADS) {
        const int column = read_number(job.columns, job.column_type, first + at);
        const float score = job.scores[first + at];
        int earlier_of_class = 0;
        for (int other = 0; job.max_per_class < count && other < at; other++) {
            earlier_of_class += read_number(job.columns, job.column_type, first + other) == column;
        }
        const bool wanted =
            score > job.score_threshold && earlier_of_class < job.max_per_class && column >= 0 && column < job.classes;
        const float4 box = wanted ? job.boxes[first + at] : make_float4(0, 0, 0, 0);
        write_found(job.report, geometry, found + 1 + at, box, score, column);
    }
    if (threadIdx.x == 0) *(int*)found = count;
}
