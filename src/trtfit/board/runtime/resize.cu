// Resizes, pads and transposes uint8 frames into the network's input: `preprocess.prepare`, bit for bit.
// The host works out which pixels each new pixel blends, so one kernel serves every interpolation.
// Only antialiasing, which blends ever more of them as the frame grows, has a kernel of its own.

#define RESIZE_THREADS 256
#define ROW_CACHE_WORDS 1536  // of 16 bytes: two rows of a 4K frame
#define FRAMES_AT_ONCE 16

struct Frame {
    const unsigned char* pixels;  // in host or GPU memory
    long long row_stride, pixel_stride, channel_stride;
};

// One for each picture of a batch. The taps of each column follow it, then those of each row.
struct Geometry {
    int left, top, width, height;  // where the resized picture lies in the network's input
    float picture_width, picture_height;
    float scale_x, scale_y;  // picture pixels per input pixel
};

struct Tap {
    int index;
    float weight;
};

struct ResizeJob {
    Frame frames[FRAMES_AT_ONCE];  // in host memory, each block would have to fetch its own across the bus
    const char* geometries;
    void* planes;
    int first;  // the place of the first frame in the batch
    int geometry_bytes;
    int width, height;
    int whole_pixels;
    int half_lanes;  // 0 for three planes of floats; else they are halves, of which so many lie side by side
    float fill[3];
};

#ifdef __CUDA_ARCH__  // NVRTC has no headers
__device__ unsigned to_half(float value) {
    unsigned short bits;
    asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value));
    return bits;
}

__device__ float from_half(unsigned short bits) {
    float value;
    asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
    return value;
}
#endif

// Into the block's row of the block's picture. Lanes beyond the third are filled with zeros.
__device__ void write_pixel(const ResizeJob& job, int column, const float (&pixel)[3]) {
    const long long plane = (long long)job.width * job.height, item = job.first + blockIdx.y;
    const long long at = (long long)blockIdx.x * job.width + column;
    if (!job.half_lanes) {
        for (int channel = 0; channel < 3; channel++) ((float*)job.planes)[(item * 3 + channel) * plane + at] = pixel[channel];
        return;
    }
    const unsigned red = to_half(pixel[0]), green = to_half(pixel[1]), blue = to_half(pixel[2]), pair = red | green << 16;
    if (job.half_lanes == 8) {
        ((uint4*)job.planes)[item * plane + at] = make_uint4(pair, blue, 0, 0);
    } else if (job.half_lanes == 4) {
        ((unsigned long long*)job.planes)[item * plane + at] = pair | (unsigned long long)blue << 32;
    } else if (job.half_lanes == 2) {
        unsigned* out = (unsigned*)job.planes + item * 2 * plane + at;
        out[0] = pair, out[plane] = blue;
    } else {
        unsigned short* out = (unsigned short*)job.planes + item * 3 * plane + at;
        out[0] = red, out[plane] = green, out[2 * plane] = blue;
    }
}

__device__ float rounded(float value, const ResizeJob& job) {
    return job.whole_pixels ? fminf(fmaxf(floorf(value + 0.5f), 0), 255) : value;
}

// A frame in host memory crosses the bus at full speed only in wide, neighbouring reads, each made once.
// So the rows that a block blends go to shared memory first, each keeping its place within a 16-byte word.
template <int TAPS>
__device__ void cache_rows(const unsigned char* (&rows)[TAPS], long long lowest, int bytes, uint4* cache) {
    const int words = ROW_CACHE_WORDS / TAPS;
    int skew[TAPS];
    bool repeated[TAPS];
    for (int tap = 0; tap < TAPS; tap++) {
        skew[tap] = (unsigned long long)(rows[tap] + lowest) % 16;
        repeated[tap] = tap > 0 && rows[tap] == rows[tap > 0 ? tap - 1 : 0];
    }
    for (int word = threadIdx.x; word * 16 < bytes + 16; word += RESIZE_THREADS) {
        uint4 loaded[TAPS];
        for (int tap = 0; tap < TAPS; tap++) {  // every load is under way before the first is waited for
            const int at = word * 16 - skew[tap];
            if (!repeated[tap] && at >= 0 && at + 16 <= bytes) loaded[tap] = *(const uint4*)(rows[tap] + lowest + at);
        }
        for (int tap = 0; tap < TAPS; tap++) {
            const int at = word * 16 - skew[tap];
            if (!repeated[tap] && at >= 0 && at + 16 <= bytes) cache[tap * words + word] = loaded[tap];
        }
    }
    const unsigned char* cached = 0;
    for (int tap = 0; tap < TAPS; tap++) {
        if (!repeated[tap]) {
            unsigned char* start = (unsigned char*)(cache + tap * words) + skew[tap];
            // The ends that fill no whole word go byte by byte, so that nothing outside the frame is read.
            const int head = (16 - skew[tap]) % 16, tail = (bytes + skew[tap]) % 16, thread = threadIdx.x;
            const int at = thread < head ? thread : bytes - 1 - (thread - head);
            if (thread < head + tail && at >= 0 && at < bytes) start[at] = rows[tap][lowest + at];
            cached = start - lowest;
        }
        rows[tap] = cached;
    }
    __syncthreads();
}

__device__ const Geometry* stored_geometry(const ResizeJob& job) {
    return (const Geometry*)(job.geometries + (long long)(job.first + blockIdx.y) * job.geometry_bytes);
}

// A block writes one row of one picture's three planes.
template <int TAPS>
__device__ void resize(const ResizeJob& job) {
    __shared__ uint4 cache[ROW_CACHE_WORDS];
    const Geometry* stored = stored_geometry(job);
    const Geometry geometry = *stored;
    const Tap* column_taps = (const Tap*)(stored + 1);
    const int y = (int)blockIdx.x - geometry.top;
    const bool row_inside = y >= 0 && y < geometry.height;

    const Frame frame = job.frames[blockIdx.y];
    const unsigned char* rows[TAPS] = {};
    float row_weights[TAPS] = {};
    if (row_inside) {
        for (int tap = 0; tap < TAPS; tap++) {
            const Tap row = column_taps[(geometry.width + y) * TAPS + tap];
            rows[tap] = frame.pixels + row.index * frame.row_stride;
            row_weights[tap] = row.weight;
        }
        const long long across = ((long long)geometry.picture_width - 1) * frame.pixel_stride;
        const long long through = 2 * frame.channel_stride;
        const long long lowest = (across < 0 ? across : 0) + (through < 0 ? through : 0);
        const long long bytes = (across < 0 ? -across : across) + (through < 0 ? -through : through) + 1;
        if (bytes + 16 <= ROW_CACHE_WORDS / TAPS * 16) cache_rows<TAPS>(rows, lowest, (int)bytes, cache);
    }

    for (int column = threadIdx.x; column < job.width; column += RESIZE_THREADS) {
        const int x = column - geometry.left;
        float pixel[3] = {job.fill[0], job.fill[1], job.fill[2]};
        if (row_inside && x >= 0 && x < geometry.width) {
            pixel[0] = pixel[1] = pixel[2] = 0;
            for (int across = 0; across < TAPS; across++) {
                const Tap tap = column_taps[x * TAPS + across];
                for (int channel = 0; channel < 3; channel++) {
                    const long long at = tap.index * frame.pixel_stride + channel * frame.channel_stride;
                    float blend = 0;
                    for (int down = 0; down < TAPS; down++) blend += rows[down][at] * row_weights[down];
                    pixel[channel] += blend * tap.weight;
                }
            }
            for (int channel = 0; channel < 3; channel++) pixel[channel] = rounded(pixel[channel], job);
        }
        write_pixel(job, column, pixel);
    }
}

extern "C" __global__ void __launch_bounds__(RESIZE_THREADS) resize_2_taps(ResizeJob job) { resize<2>(job); }
extern "C" __global__ void __launch_bounds__(RESIZE_THREADS) resize_4_taps(ResizeJob job) { resize<4>(job); }

// The old pixels that one new pixel blends along an axis: `preprocess._wide_taps`.
struct Triangle {
    float centre, reach, total;
    int first, stop;
};

__device__ float height_at(const Triangle& triangle, int at) {
    return fmaxf(1 - fabsf(at - triangle.centre) / triangle.reach, 0);
}

__device__ Triangle triangle_of(int index, float size, int new_size) {
    const float step = size / new_size;
    Triangle triangle = {(index + 0.5f) * step - 0.5f, fmaxf(step, 1), 0, 0, 0};
    triangle.first = (int)fmaxf(ceilf(triangle.centre - triangle.reach), 0);
    triangle.stop = min(triangle.first + (int)(2 * triangle.reach) + 1, (int)size);
    for (int at = triangle.first; at < triangle.stop; at++) triangle.total += height_at(triangle, at);
    return triangle;
}

// A block writes one row of one picture's three planes. Its Geometry has no taps.
extern "C" __global__ void __launch_bounds__(RESIZE_THREADS) antialias(ResizeJob job) {
    const Geometry geometry = *stored_geometry(job);
    const Frame frame = job.frames[blockIdx.y];
    const int y = (int)blockIdx.x - geometry.top;
    for (int column = threadIdx.x; column < job.width; column += RESIZE_THREADS) {
        const int x = column - geometry.left;
        const bool inside = y >= 0 && y < geometry.height && x >= 0 && x < geometry.width;
        float sums[3] = {};
        if (inside) {
            const Triangle across = triangle_of(x, geometry.picture_width, geometry.width);
            const Triangle down = triangle_of(y, geometry.picture_height, geometry.height);
            for (int row = down.first; row < down.stop; row++) {
                float blends[3] = {};
                for (int at = across.first; at < across.stop; at++) {
                    const unsigned char* source = frame.pixels + row * frame.row_stride + at * frame.pixel_stride;
                    const float weight = height_at(across, at) / across.total;
                    for (int c = 0; c < 3; c++) blends[c] += source[c * frame.channel_stride] * weight;
                }
                const float weight = height_at(down, row) / down.total;
                for (int c = 0; c < 3; c++) sums[c] += rounded(blends[c], job) * weight;
            }
        }
        for (int c = 0; c < 3; c++) sums[c] = inside ? rounded(sums[c], job) : job.fill[c];
        write_pixel(job, column, sums);
    }
}
