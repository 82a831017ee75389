// An application that runs OpenCL kernels on one CPU, which all its tasks share as they would
// a card, and leaves it idle in between. Its "card" has memory for three: a fourth task fails.
// It reports no progress. Its output is the generator below after 5 << 23 steps from 1.

#define _GNU_SOURCE
#include <fcntl.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/file.h>
#include <unistd.h>

int clGetPlatformIDs(), clGetDeviceIDs(), clBuildProgram(), clSetKernelArg(), clEnqueueTask(), clEnqueueReadBuffer();
void *clCreateContext(), *clCreateCommandQueue(), *clCreateProgramWithSource(), *clCreateKernel(), *clCreateBuffer();

enum { ROUNDS = 5, SEATS = 3, CPU_DEVICE = 2, COPY_HOST_PTR = 32 };
static const char *source =
    "kernel void k(global uint *x) { uint n = *x; for (int i = 0; i < 1 << 23; i++) n = (n ^ n >> 15) * 1664525 + 1; *x = n; }";

static int take_seat(void) {
    for (int i = 0; i < SEATS; i++) {
        char path[4096];
        snprintf(path, sizeof path, "%s/seat%d", getenv("HOME"), i);
        if (flock(open(path, O_CREAT | O_RDWR | O_CLOEXEC, 0600), LOCK_EX | LOCK_NB) == 0) return 1;
    }
    return 0;
}

static void keep_to_one_cpu(void) {
    cpu_set_t set;
    int first = 0;
    sched_getaffinity(0, sizeof set, &set);
    while (!CPU_ISSET(first, &set)) first++;
    CPU_ZERO(&set);
    CPU_SET(first, &set);
    sched_setaffinity(0, sizeof set, &set);
}

int main(void) {
    if (!take_seat()) return 12;
    keep_to_one_cpu();
    void *platform, *device;
    unsigned n = 1;
    if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, (long)CPU_DEVICE, 1, &device, NULL)) return 1;
    void *context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL), *queue = clCreateCommandQueue(context, device, 0L, NULL);
    void *program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
    if (clBuildProgram(program, 1, &device, "", NULL, NULL)) return 2;
    void *kernel = clCreateKernel(program, "k", NULL), *buffer = clCreateBuffer(context, (long)COPY_HOST_PTR, sizeof n, &n, NULL);
    if (clSetKernelArg(kernel, 0, sizeof buffer, &buffer)) return 3;
    for (int i = 0; i < ROUNDS; i++) {
        if (clEnqueueTask(queue, kernel, 0, NULL, NULL) || clEnqueueReadBuffer(queue, buffer, 1, 0L, sizeof n, &n, 0, NULL, NULL)) return 4;
        usleep(600 * 1000);
    }

    char path[4096];
    FILE *link = fopen("out", "r"), *out;
    if (!link || fscanf(link, "<soft_link>%4095[^<]", path) != 1 || !(out = fopen(path, "w"))) return 5;
    fprintf(out, "%u", n);
    return fclose(out) || !fopen("boinc_finish_called", "w");
}
