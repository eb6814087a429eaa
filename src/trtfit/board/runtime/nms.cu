// Select and Gather, equal to those in NumPy for any number of candidates, and the way on to the picture's pixels.
// It is compiled after resize.cu, whose Geometry it reads.

#define NMS_THREADS 256
#define NMS_WARPS (NMS_THREADS / 32)
#define SCORES_PER_THREAD 4
#define SUPPRESS_THREADS 512  // a Nano has registers for no more
#define SUPPRESS_WARPS (SUPPRESS_THREADS / 32)
#define NEAR_KEYS 2048  // this many candidates at a time are sorted in shared memory
#define NEAR_KEPT 320   // and with a cap of up to this many, the detections lie there too
#define MAX_LEVELS 16

// A candidate: its score above the complement of its place among all scores. The largest is the best.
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

// What Select gives for each detection. It stays in device memory, for kernels that gather more of a row.
struct Pick {
    int row, column;
};

struct Candidate {
    float4 box;
    Key key;
    int column;
    int classmates;  // among the detections that it has been tried against
};

struct SelectJob {
    Report report;
    const float4* boxes;
    const float* scores;
    Key* keys;
    unsigned* key_counts;  // zero between runs
    Pick* picks;           // `report.capacity` for each picture
    Candidate* kept;       // and of these as many
    int box_count, classes, key_capacity;
    int max_per_class, best_class_only, class_agnostic;
    float score_threshold, iou_threshold;
    int max_candidates, level_count, levels[MAX_LEVELS];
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

__device__ bool touch(float4 a, float4 b) { return (a.x < b.z) & (b.x < a.z) & (a.y < b.w) & (b.y < a.w); }

__device__ float iou(float4 a, float4 b) {
    if (!touch(a, b)) return 0;  // most pairs, at a fraction of the cost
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

// Boxes that lie outside the picture come out empty. They get a score of 0, for which the host drops them.
__device__ void write_found(const Report& report, const Geometry& at, Found* to, float4 box, float score, int column) {
    const float x1 = to_picture(box.x, report.width, at.left, at.scale_x, at.picture_width);
    const float y1 = to_picture(box.y, report.height, at.top, at.scale_y, at.picture_height);
    const float x2 = to_picture(box.z, report.width, at.left, at.scale_x, at.picture_width);
    const float y2 = to_picture(box.w, report.height, at.top, at.scale_y, at.picture_height);
    float2* pairs = (float2*)to;  // fewer, wider writes across the bus
    pairs[0] = make_float2(x1, y1);
    pairs[1] = make_float2(x2, y2);
    pairs[2] = x2 > x1 && y2 > y1 ? make_float2(score, __int_as_float(column)) : make_float2(0, 0);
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

// A bitonic sort whose comparisons all point the same way, so that the padding to a power of two need not exist.
__device__ void sort_best_first(Key* keys, unsigned count) {
    for (unsigned half = 1; half < count; half *= 2) {
        for (unsigned step = half; step; step /= 2) {
            for (unsigned pair = threadIdx.x;; pair += SUPPRESS_THREADS) {
                const unsigned low = 2 * pair - (pair & (step - 1)), high = low ^ (step == half ? 2 * half - 1 : step);
                if (low >= count) break;
                if (high >= count) continue;
                const Key first = keys[low], second = keys[high];
                if (second > first) keys[low] = second, keys[high] = first;
            }
            __syncthreads();
        }
    }
}

__device__ Pick pick_of(Key key, unsigned classes) {
    const unsigned place = ~(unsigned)key;
    const Pick pick = {(int)(place / classes), (int)(place % classes)};
    return pick;
}

__device__ bool suppresses(const Candidate& better, const Candidate& other, const SelectJob& job) {
    return (better.column == other.column || job.class_agnostic) && iou(better.box, other.box) > job.iou_threshold;
}

__device__ int group_of(unsigned place, const SelectJob& job) {
    if (!job.level_count) return place % job.classes;
    int level = -1;
#pragma unroll
    for (int at = 0; at < MAX_LEVELS; at++) level += at < job.level_count && job.levels[at] <= place / job.classes;
    return level;
}

// Sets to 0 the score of each sorted key that is past the cap of its level or class. A warp counts one of those.
__device__ void apply_cap(Key* keys, int count, const SelectJob& job) {
    unsigned* halves = (unsigned*)keys;
    const int lane = threadIdx.x % 32, groups = job.level_count ? job.level_count : job.classes;
    for (int first_group = 0; first_group < groups; first_group += SUPPRESS_WARPS) {
        int seen = 0;
        for (int at = lane; at - lane < count; at += 32) {
            const bool mine = at < count && group_of(~halves[2 * at], job) == first_group + threadIdx.x / 32;
            const unsigned members = __ballot_sync(0xffffffff, mine);
            if (mine && seen + __popc(members & ((1u << lane) - 1)) >= job.max_candidates) halves[2 * at + 1] = 0;
            seen += __popc(members);
        }
    }
    __syncthreads();
}

// What stands in a candidate's way: counts among the detections so far, and bits for the better ones of its group.
struct Rivals {
    unsigned kept_suppressors, kept_classmates, suppressors, classmates;
};

// The bits of a group's survivors. Each lane depends only on those before it, so the votes settle on the greedy result.
__device__ unsigned settle(bool present, const Rivals& rivals, int max_per_class) {
    unsigned survivors = 0, before;
    do {
        before = survivors;
        const bool suppressed = rivals.kept_suppressors || (rivals.suppressors & before);
        const int of_class = rivals.kept_classmates + __popc(rivals.classmates & before);
        survivors = __ballot_sync(0xffffffff, present && !suppressed && of_class < max_per_class);
    } while (survivors != before);
    return survivors;
}

// Whether none of the detections so far is in the candidate's way. Only those that touch it are looked at closely.
__device__ bool is_clear(Candidate& mine, const Candidate* kept, int count, const SelectJob& job) {
    for (int first = 0; first < count; first += 32) {
        unsigned near = 0;
#pragma unroll 8
        for (int bit = 0; bit < min(32, count - first); bit++) {
            const bool classmate = kept[first + bit].column == mine.column;
            mine.classmates += classmate;
            near |= (unsigned)(touch(kept[first + bit].box, mine.box) & (classmate | !!job.class_agnostic)) << bit;
        }
        for (; near; near &= near - 1) {
            if (suppresses(kept[first + __ffs(near) - 1], mine, job)) return false;
        }
    }
    return mine.classmates < job.max_per_class;
}

// Lines up the candidates of the threads that want it, in the threads' order, and counts them.
__device__ int line_up(bool wanted, const Candidate& mine, Candidate* line) {
    __shared__ int counts[SUPPRESS_WARPS];
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32;
    const unsigned members = __ballot_sync(0xffffffff, wanted);
    if (lane == 0) counts[warp] = __popc(members);
    __syncthreads();
    int place = __popc(members & ((1u << lane) - 1)), total = 0;
    for (int other = 0; other < SUPPRESS_WARPS; other++) {
        total += counts[other];
        place += other < warp ? counts[other] : 0;
    }
    if (wanted) line[place] = mine;
    __syncthreads();
    return total;
}

// Decides among candidates that the first `cleared` detections let pass, and returns the new count of detections.
// It goes in groups of 32: a lane stands for a candidate, and the warps share out its rivals.
__device__ int decide(const Candidate* line, int size, Candidate* kept, int cleared, const SelectJob& job) {
    __shared__ Rivals sums[2][32];  // one is emptied while the other is read
    const int warp = threadIdx.x / 32, lane = threadIdx.x % 32, capacity = job.report.capacity;
    const Rivals none = {};
    int count = cleared;
    if (warp == 0) sums[0][lane] = none;
    __syncthreads();
    for (int first = 0; first < size && count < capacity; first += 32) {
        const int place = min(first + lane, size - 1), turn = first / 32 % 2;
        const Candidate mine = line[place];
        Rivals share = {0, warp ? 0u : mine.classmates, 0, 0};
        for (int at = cleared + warp; at < count; at += SUPPRESS_WARPS) {
            share.kept_suppressors += suppresses(kept[at], mine, job);
            share.kept_classmates += kept[at].column == mine.column;
        }
        for (int at = warp; first + at < place; at += SUPPRESS_WARPS) {
            share.suppressors |= (unsigned)suppresses(line[first + at], mine, job) << at;
            share.classmates |= (unsigned)(line[first + at].column == mine.column) << at;
        }
        Rivals& sum = sums[turn][lane];
        if (share.kept_suppressors) atomicAdd(&sum.kept_suppressors, share.kept_suppressors);
        if (share.kept_classmates) atomicAdd(&sum.kept_classmates, share.kept_classmates);
        if (share.suppressors) atomicAdd(&sum.suppressors, share.suppressors);
        if (share.classmates) atomicAdd(&sum.classmates, share.classmates);
        if (warp == 1) sums[1 - turn][lane] = none;
        __syncthreads();
        const unsigned survivors = settle(first + lane < size, sum, job.max_per_class);
        const int rank = count + __popc(survivors & ((1u << lane) - 1));
        if (warp == 0 && (survivors >> lane & 1) && rank < capacity) kept[rank] = mine;
        count = min(count + __popc(survivors), capacity);
        __syncthreads();
    }
    return count;
}

// Carries greedy NMS on through sorted keys. In a crowd the first detections rule out most later candidates, which a
// thread each finds out at once; so ever more are taken at a time, and only the rest are decided among themselves.
__device__ int go_through(const Key* keys, int size, const float4* boxes, Candidate* kept, int count, const SelectJob& job) {
    __shared__ Candidate line[SUPPRESS_THREADS];
    for (int first = 0, taken; first < size && count < job.report.capacity; first += taken) {
        taken = min(min(max(2 * count, max(first, 64)), SUPPRESS_THREADS), size - first);
        Candidate mine = {};
        if (threadIdx.x < taken) {
            mine.key = keys[first + threadIdx.x];
            const Pick pick = pick_of(mine.key, job.classes);
            mine.box = boxes[pick.row], mine.column = pick.column;
        }
        const int clear = line_up(mine.key >> 32 && is_clear(mine, kept, count, job), mine, line);
        if (clear) count = decide(line, clear, kept, count, job);
    }
    return count;
}

// A list that is too long to sort is taken in bands of keys, best first. Most of it then never needs sorting.
struct Band {
    Key end, width;
};

__device__ Band first_band(const Key* keys, int count) {
    __shared__ unsigned best, worst;
    unsigned own_best = 0, own_worst = ~0u;
    if (threadIdx.x == 0) best = own_best, worst = own_worst;
    __syncthreads();
#pragma unroll 8
    for (int at = threadIdx.x; at < count; at += SUPPRESS_THREADS) {
        const unsigned score = keys[at] >> 32;
        own_best = max(own_best, score), own_worst = min(own_worst, score);
    }
    atomicMax(&best, own_best), atomicMin(&worst, own_worst);
    __syncthreads();
    const Band band = {(Key)(best + 1) << 32, ((Key)(best + 1 - worst) << 32) / (2 * count / NEAR_KEYS)};
    return band;
}

// Copies the next band's keys, which may be none, and counts them. A band that holds too many is narrowed.
__device__ int take_band(const Key* keys, int count, Band& band, Key* taken) {
    __shared__ int found;
    for (;; band.width /= 2) {
        const Key start = band.end - min(band.width, band.end);
        if (threadIdx.x == 0) found = 0;
        __syncthreads();
#pragma unroll 8
        for (int at = threadIdx.x; at < count; at += SUPPRESS_THREADS) {
            const Key key = keys[at];
            const int place = key >= start && key < band.end ? atomicAdd(&found, 1) : NEAR_KEYS;
            if (place < NEAR_KEYS) taken[place] = key;
        }
        __syncthreads();
        const int size = found;
        __syncthreads();
        if (size <= NEAR_KEYS) {
            band.width = (band.end - start) * (size < NEAR_KEYS / 2 ? 2 : 1);
            band.end = start;
            return size;
        }
    }
}

// One block for each picture.
extern "C" __global__ void __launch_bounds__(SUPPRESS_THREADS) suppress(SelectJob job) {
    __shared__ Key near_keys[NEAR_KEYS];
    __shared__ Candidate near_kept[NEAR_KEPT];
    const int item = blockIdx.x, capacity = job.report.capacity, total = job.key_counts[item];
    const float4* boxes = job.boxes + (long long)item * job.box_count;
    const Geometry geometry = geometry_of(job.report, item);
    Key* keys = job.keys + (long long)item * job.key_capacity;
    Candidate* kept = capacity <= NEAR_KEPT ? near_kept : job.kept + (long long)item * capacity;

    const bool capped = job.max_candidates && total > job.max_candidates;  // which takes the order of them all
    const bool in_bands = total > NEAR_KEYS && !capped;
    Band band = {};
    if (in_bands) band = first_band(keys, total);
    if (total <= NEAR_KEYS) {
        for (int at = threadIdx.x; at < total; at += SUPPRESS_THREADS) near_keys[at] = keys[at];
    }
    __syncthreads();
    int count = 0;
    for (int left = total, size; left && count < capacity; left -= size) {
        size = in_bands ? take_band(keys, total, band, near_keys) : total;
        Key* sorted = size <= NEAR_KEYS ? near_keys : keys;
        sort_best_first(sorted, size);
        if (capped) apply_cap(sorted, size, job);
        count = go_through(sorted, size, boxes, kept, count, job);
    }

    Found* found = job.report.found + item * (capacity + 1);
    for (int rank = threadIdx.x; rank < count; rank += SUPPRESS_THREADS) {
        const Candidate one = kept[rank];
        job.picks[item * capacity + rank] = pick_of(one.key, job.classes);
        write_found(job.report, geometry, found + 1 + rank, one.box, __uint_as_float(one.key >> 32), one.column);
    }
    if (threadIdx.x == 0) {
        *(int*)found = count;
        job.key_counts[item] = 0;
    }
}

__device__ int read_number(const void* numbers, int type, int at) {
    if (type == FLOAT32) return (int)((const float*)numbers)[at];
    return type == INT32 ? ((const int*)numbers)[at] : (int)((const long long*)numbers)[at];
}

// Reports what a graph's own NMS chose: `chosen_by_graph`. One block for each picture.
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
