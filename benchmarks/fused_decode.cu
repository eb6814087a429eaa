// Darknet's and YOLOv5's decoding inside the search for candidates. It is compiled after the runtime's own kernels.

#define MOST_SCALES 3

struct DecodeJob {
    SelectJob select;
    const float* raw[MOST_SCALES];  // each [anchors * (5 + classes), rows, columns], as the convolution wrote it
    const float2* constants;        // for each box: its centre's range, where that starts, and its anchor
    int cells[MOST_SCALES], anchors[MOST_SCALES], first_box[MOST_SCALES];
    int yolov5;  // sizes are squares, not exponentials
};

__device__ float sigmoid(float x) { return 1 / (1 + expf(-x)); }

__device__ float growth(float x, bool yolov5) { return yolov5 ? sigmoid(x) * sigmoid(x) : expf(x); }

__device__ void list(const SelectJob& job, float score, unsigned place) {
    if (score > job.score_threshold) job.keys[atomicAdd(job.key_counts, 1u)] = (Key)__float_as_uint(score) << 32 | ~place;
}

// A thread for each box; the grid's y is the scale. No score exceeds its objectness, so most threads read one number.
extern "C" __global__ void __launch_bounds__(NMS_THREADS) decode_candidates(DecodeJob job) {
    const int scale = blockIdx.y, cells = job.cells[scale], classes = job.select.classes;
    const int thread = blockIdx.x * NMS_THREADS + threadIdx.x, anchor = thread / cells, cell = thread % cells;
    if (anchor >= job.anchors[scale]) return;
    const float* raw = job.raw[scale] + anchor * (5 + classes) * cells + cell;
    const float objectness = sigmoid(raw[4 * cells]);
    if (!(objectness > job.select.score_threshold)) return;

    const unsigned box = job.first_box[scale] + cell * job.anchors[scale] + anchor;
    const float2 span = job.constants[3 * box], start = job.constants[3 * box + 1], size = job.constants[3 * box + 2];
    const float x = sigmoid(raw[0]) * span.x + start.x, y = sigmoid(raw[cells]) * span.y + start.y;
    const float across = growth(raw[2 * cells], job.yolov5) * size.x / 2;
    const float down = growth(raw[3 * cells], job.yolov5) * size.y / 2;
    ((float4*)job.select.boxes)[box] = make_float4(x - across, y - down, x + across, y + down);

    float best = 0;
    unsigned best_place = 0;
    for (int first = 0; first < classes; first += 16) {
        float logits[16];  // every load is under way before the first is waited for
        for (int step = 0; step < 16; step++) logits[step] = first + step < classes ? raw[(5 + first + step) * cells] : -99;
        for (int step = 0; step < 16; step++) {
            const float score = sigmoid(logits[step]) * objectness;
            const unsigned place = box * classes + first + step;
            if (!job.select.best_class_only) list(job.select, score, place);
            if (score > best) best = score, best_place = place;
        }
    }
    if (job.select.best_class_only) list(job.select, best, best_place);
}
