/* Stand-ins for the CUDA, NVML, OpenCL and CAL libraries. They know nothing of
 * any card: each call looks its answer up in a table that Go has packed. */

#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

/* Each answer is followed by the next, at a multiple of 4 bytes. */
struct answer {
    char kind[8]; /* of object; empty after the last answer */
    char query[16];
    int32_t object;
    uint32_t number; /* of an attribute */
    uint32_t size;
    char bytes[];
};

/* The table is written into a copy of the built library, so one build serves every host. */
__attribute__((used, aligned(4), section(".answers"))) static char answers[1 << 20];

static const struct answer *find(const char *kind, intptr_t object, const char *query, unsigned number) {
    for (const struct answer *a = (void *)answers; a->kind[0]; a = (void *)(a->bytes + (a->size + 3) / 4 * 4))
        if (a->object == object && a->number == number && !strcmp(a->query, query) && !strcmp(a->kind, kind)) return a;
    return NULL;
}

/* put copies an answer and returns 0, or returns failure if there is none. */
static int put(const struct answer *a, void *out, int failure) {
    if (!a || !out) return failure;
    memcpy(out, a->bytes, a->size);
    return 0;
}

static int put_text(const struct answer *a, char *out, size_t room, int failure) {
    if (!a || !out || !room) return failure;
    size_t size = a->size < room ? a->size : room;
    memcpy(out, a->bytes, size);
    out[size - 1] = 0;
    return 0;
}

static int integer(const char *kind, intptr_t object, const char *query, unsigned number) {
    int n = 0;
    put(find(kind, object, query, number), &n, 0);
    return n;
}

/* start is where a driver misbehaves, if it is told to. */
static int start(const char *kind) {
    usleep(1000u * integer(kind, 0, "delay", 0));
    if (integer(kind, 0, "crash", 0)) *(volatile int *)8 = 0;
    while (integer(kind, 0, "hang", 0)) sleep(1);
    return integer(kind, 0, "status", 0);
}

/* CUDA: a device is its ordinal. */

enum { CU_INVALID_VALUE = 1, CU_INVALID_DEVICE = 101, CU_NOT_SUPPORTED = 801 };

static __thread int current;

static int cu_put(int device, const char *query, void *out) { return put(find("cuda", device, query, 0), out, CU_INVALID_VALUE); }

/* The first forms of the memory calls stop at 4 GiB. */
static int cu_put32(int device, const char *query, uint32_t *out) {
    uint64_t bytes;
    if (!out || cu_put(device, query, &bytes)) return CU_INVALID_VALUE;
    *out = bytes > UINT32_MAX ? UINT32_MAX : bytes;
    return 0;
}

int cuInit(unsigned flags) { return start("cuda"); }
int cuDriverGetVersion(int *version) { return cu_put(0, "version", version); }
int cuDeviceGetCount(int *n) { return cu_put(0, "count", n); }
int cuDeviceGet(int *device, int ordinal) { return put(find("cuda", ordinal, "self", 0), device, CU_INVALID_DEVICE); }
int cuDeviceGetName(char *name, int room, int device) { return put_text(find("cuda", device, "name", 0), name, room, CU_INVALID_VALUE); }
int cuDeviceGetPCIBusId(char *id, int room, int device) { return put_text(find("cuda", device, "address", 0), id, room, CU_INVALID_VALUE); }
int cuDeviceGetUuid(void *uuid, int device) { return cu_put(device, "uuid", uuid); }
int cuDeviceGetUuid_v2(void *uuid, int device) { return cu_put(device, "uuid", uuid); }
int cuDeviceTotalMem(uint32_t *bytes, int device) { return cu_put32(device, "total", bytes); }
int cuDeviceTotalMem_v2(uint64_t *bytes, int device) { return cu_put(device, "total", bytes); }
int cuMemGetInfo(uint32_t *free, uint32_t *total) { return cu_put32(current, "free", free) | cu_put32(current, "total", total); }
int cuMemGetInfo_v2(uint64_t *free, uint64_t *total) { return cu_put(current, "free", free) | cu_put(current, "total", total); }

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    return put(find("cuda", device, "attribute", attribute), value, CU_INVALID_VALUE);
}

int cuDeviceComputeCapability(int *major, int *minor, int device) {
    return cu_put(device, "major", major) | cu_put(device, "minor", minor);
}

/* A context only says which card cuMemGetInfo is about. */
static int cu_context(void **context, int device) {
    if (!context || cu_put(device, "self", &current)) return CU_INVALID_DEVICE;
    *context = &current;
    return 0;
}

int cuCtxCreate(void **context, unsigned flags, int device) { return cu_context(context, device); }
int cuCtxCreate_v2(void **context, unsigned flags, int device) { return cu_context(context, device); }
int cuCtxDestroy(void *context) { return 0; }
int cuCtxDestroy_v2(void *context) { return 0; }
int cuMemAlloc(void) { return CU_NOT_SUPPORTED; }
int cuMemAlloc_v2(void) { return CU_NOT_SUPPORTED; }
int cuMemFree(void) { return CU_NOT_SUPPORTED; }
int cuMemFree_v2(void) { return CU_NOT_SUPPORTED; }

/* NVML: a handle is a number from 1. */

enum { NVML_INVALID_ARGUMENT = 2, NVML_NOT_SUPPORTED = 3, NVML_NOT_FOUND = 6, NVML_INSUFFICIENT_SIZE = 7 };

static int nvml_put(intptr_t handle, const char *query, void *out) { return put(find("nvml", handle, query, 0), out, NVML_NOT_SUPPORTED); }

static int nvml_text(intptr_t handle, const char *query, char *out, unsigned room) {
    return put_text(find("nvml", handle, query, 0), out, room, NVML_NOT_SUPPORTED);
}

static int nvml_child(intptr_t parent, unsigned index, intptr_t *handle, int failure) {
    if (!handle || !integer("nvml", parent, "child", index)) return failure;
    *handle = integer("nvml", parent, "child", index);
    return 0;
}

int nvmlInit(void) { return start("nvml"); }
int nvmlInit_v2(void) { return start("nvml"); }
int nvmlInitWithFlags(unsigned flags) { return start("nvml"); }
int nvmlShutdown(void) { return 0; }
const char *nvmlErrorString(int status) { return status ? "Not supported by the emulated driver" : "Success"; }
int nvmlSystemGetDriverVersion(char *text, unsigned room) { return nvml_text(0, "driver", text, room); }
int nvmlSystemGetCudaDriverVersion(int *version) { return nvml_put(0, "cuda", version); }
int nvmlSystemGetCudaDriverVersion_v2(int *version) { return nvml_put(0, "cuda", version); }
int nvmlDeviceGetCount(unsigned *n) { return nvml_put(0, "count", n); }
int nvmlDeviceGetCount_v2(unsigned *n) { return nvml_put(0, "count", n); }
int nvmlDeviceGetHandleByIndex(unsigned i, intptr_t *d) { return nvml_child(0, i, d, NVML_INVALID_ARGUMENT); }
int nvmlDeviceGetHandleByIndex_v2(unsigned i, intptr_t *d) { return nvml_child(0, i, d, NVML_INVALID_ARGUMENT); }
int nvmlDeviceGetMaxMigDeviceCount(intptr_t d, unsigned *n) { return nvml_put(d, "count", n); }
int nvmlDeviceGetMigDeviceHandleByIndex(intptr_t d, unsigned i, intptr_t *slice) { return nvml_child(d, i, slice, NVML_NOT_FOUND); }
int nvmlDeviceGetName(intptr_t d, char *text, unsigned room) { return nvml_text(d, "name", text, room); }
int nvmlDeviceGetUUID(intptr_t d, char *text, unsigned room) { return nvml_text(d, "uuid", text, room); }
int nvmlDeviceGetPciInfo(intptr_t d, void *info) { return nvml_put(d, "pci", info); }
int nvmlDeviceGetPciInfo_v2(intptr_t d, void *info) { return nvml_put(d, "pci", info); }
int nvmlDeviceGetPciInfo_v3(intptr_t d, void *info) { return nvml_put(d, "pci3", info); }
int nvmlDeviceGetMemoryInfo(intptr_t d, void *info) { return nvml_put(d, "memory", info); }
int nvmlDeviceGetMemoryInfo_v2(intptr_t d, void *info) { return nvml_put(d, "memory2", info); }

int nvmlDeviceGetCudaComputeCapability(intptr_t d, int *major, int *minor) {
    return nvml_put(d, "major", major) | nvml_put(d, "minor", minor);
}

int nvmlDeviceGetUtilizationRates(intptr_t d, void *rates) { return nvml_put(d, "utilization", rates); }
int nvmlDeviceGetTemperature(intptr_t d, int sensor, unsigned *n) { return sensor ? NVML_INVALID_ARGUMENT : nvml_put(d, "temperature", n); }
int nvmlDeviceGetPowerUsage(intptr_t d, unsigned *n) { return nvml_put(d, "power", n); }
int nvmlDeviceGetEnforcedPowerLimit(intptr_t d, unsigned *n) { return nvml_put(d, "power-limit", n); }
int nvmlDeviceGetClockInfo(intptr_t d, int clock, unsigned *n) { return clock ? NVML_NOT_SUPPORTED : nvml_put(d, "clock", n); }
int nvmlDeviceGetCurrentClocksEventReasons(intptr_t d, uint64_t *reasons) { return nvml_put(d, "reasons", reasons); }
int nvmlDeviceGetCurrentClocksThrottleReasons(intptr_t d, uint64_t *reasons) { return nvml_put(d, "reasons", reasons); }

/* A list is kept in the later layout, of which the first is the beginning. */
enum { PROCESS_V1 = 16, PROCESS_V2 = 24 };

static int nvml_processes(intptr_t d, const char *query, size_t size, unsigned *n, char *list) {
    const struct answer *a = find("nvml", d, query, 0);
    if (!a || !n) return NVML_NOT_SUPPORTED;
    unsigned room = list ? *n : 0;
    if ((*n = a->size / PROCESS_V2) > room) return NVML_INSUFFICIENT_SIZE;
    for (unsigned i = 0; i < *n; i++) memcpy(list + i * size, a->bytes + i * PROCESS_V2, size);
    return 0;
}

int nvmlDeviceGetComputeRunningProcesses(intptr_t d, unsigned *n, void *list) { return nvml_processes(d, "computing", PROCESS_V1, n, list); }
int nvmlDeviceGetComputeRunningProcesses_v2(intptr_t d, unsigned *n, void *list) { return nvml_processes(d, "computing", PROCESS_V2, n, list); }
int nvmlDeviceGetComputeRunningProcesses_v3(intptr_t d, unsigned *n, void *list) { return nvml_processes(d, "computing", PROCESS_V2, n, list); }
int nvmlDeviceGetGraphicsRunningProcesses(intptr_t d, unsigned *n, void *list) { return nvml_processes(d, "drawing", PROCESS_V1, n, list); }
int nvmlDeviceGetGraphicsRunningProcesses_v2(intptr_t d, unsigned *n, void *list) { return nvml_processes(d, "drawing", PROCESS_V2, n, list); }
int nvmlDeviceGetGraphicsRunningProcesses_v3(intptr_t d, unsigned *n, void *list) { return nvml_processes(d, "drawing", PROCESS_V2, n, list); }

/* CAL: a device is its ordinal. */

static int cal_put(unsigned device, const char *query, void *out) { return put(find("cal", device, query, 0), out, 1); }

int calInit(void) { return start("cal"); }
int calShutdown(void) { return 0; }
int calGetVersion(unsigned *a, unsigned *b, unsigned *c) { return cal_put(0, "major", a) | cal_put(0, "minor", b) | cal_put(0, "release", c); }
int calDeviceGetCount(unsigned *n) { return cal_put(0, "count", n); }
int calDeviceGetAttribs(void *attributes, unsigned ordinal) { return cal_put(ordinal, "attributes", attributes); }
int calDeviceGetInfo(void *info, unsigned ordinal) { return cal_put(ordinal, "limits", info); }
int calDeviceOpen(unsigned *device, unsigned ordinal) { return cal_put(ordinal, "self", device); }
int calDeviceGetStatus(void *status, unsigned device) { return cal_put(device, "status-record", status); }
int calDeviceClose(unsigned device) { return 0; }

/* OpenCL: a platform or a device is a number from 1. This is the loader too,
 * so that none need be installed. */

enum { CL_NOT_FOUND = -1, CL_NOT_AVAILABLE = -2, CL_INVALID_VALUE = -30, CL_INVALID_OPERATION = -59, CL_NO_PLATFORM = -1001 };

static int cl_list(intptr_t parent, uint64_t types, unsigned room, intptr_t *ids, unsigned *n, int none) {
    unsigned found = 0;
    for (int i = 0, id; (id = integer("opencl", parent, "child", i)); i++) {
        int is_default = i == 0;
        if (parent && !(types & (integer("opencl", id, "type", 0) | is_default))) continue;
        if (ids && found < room) ids[found] = id;
        found++;
    }
    if (n) *n = found;
    return found ? 0 : none;
}

static int cl_info(intptr_t object, unsigned query, size_t room, void *value, size_t *size) {
    const struct answer *a = find("opencl", object, "info", query);
    if (!a || (value && room < a->size)) return CL_INVALID_VALUE;
    if (size) *size = a->size;
    return put(a, value, 0);
}

static void *cl_refuse(int *status) {
    if (status) *status = CL_NOT_AVAILABLE;
    return NULL;
}

int clGetPlatformIDs(unsigned room, intptr_t *ids, unsigned *n) {
    int status = start("opencl");
    return status ? status : cl_list(0, 0, room, ids, n, CL_NO_PLATFORM);
}

int clGetDeviceIDs(intptr_t platform, uint64_t types, unsigned room, intptr_t *ids, unsigned *n) {
    return cl_list(platform ? platform : 1, types, room, ids, n, CL_NOT_FOUND);
}

int clGetPlatformInfo(intptr_t p, unsigned query, size_t room, void *value, size_t *size) { return cl_info(p ? p : 1, query, room, value, size); }
int clGetDeviceInfo(intptr_t d, unsigned query, size_t room, void *value, size_t *size) { return cl_info(d, query, room, value, size); }
void *clCreateContext(void *a, unsigned b, void *c, void *d, void *e, int *status) { return cl_refuse(status); }
void *clCreateContextFromType(void *a, uint64_t b, void *c, void *d, int *status) { return cl_refuse(status); }
void *clGetExtensionFunctionAddress(const char *name) { return NULL; }
void *clGetExtensionFunctionAddressForPlatform(intptr_t platform, const char *name) { return NULL; }

/* The rest of OpenCL needs a context, which cannot be had. It is here so that programs link. */
#define REFUSED(name) int name(void) { return CL_INVALID_OPERATION; }
#include "refused.h"
