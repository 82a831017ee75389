//go:build peers

package runner

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// openCLApp builds a kernel, for which pocl runs a linker and fills a cache, and prints what it computes.
const openCLApp = `#include <stdio.h>
int clGetPlatformIDs(), clGetDeviceIDs(), clBuildProgram(), clSetKernelArg(), clEnqueueTask(), clEnqueueReadBuffer();
void *clCreateContext(), *clCreateCommandQueue(), *clCreateProgramWithSource(), *clCreateKernel(), *clCreateBuffer();
int main(void) {
	const char *source = "kernel void k(global int *n) { *n = 6 * 7; }";
	void *platform, *device;
	int n = 0;
	if (clGetPlatformIDs(1, &platform, NULL) || clGetDeviceIDs(platform, 2L, 1, &device, NULL)) return 1;
	void *context = clCreateContext(NULL, 1, &device, NULL, NULL, NULL), *queue = clCreateCommandQueue(context, device, 0L, NULL);
	void *program = clCreateProgramWithSource(context, 1, &source, NULL, NULL);
	if (clBuildProgram(program, 1, &device, "", NULL, NULL)) return 2;
	void *kernel = clCreateKernel(program, "k", NULL), *buffer = clCreateBuffer(context, 1L, sizeof n, NULL, NULL);
	if (clSetKernelArg(kernel, 0, sizeof buffer, &buffer) || clEnqueueTask(queue, kernel, 0, NULL, NULL)) return 3;
	clEnqueueReadBuffer(queue, buffer, 1, 0L, sizeof n, &n, 0, NULL, NULL);
	fprintf(stderr, "computed %d\n", n);
	return !fopen("boinc_finish_called", "w");
}`

// oldApp needs no 32-bit headers, only the loader and the C library.
const oldApp = `int creat(const char *, int), dprintf(int, const char *, ...); void _exit(int);
__attribute__((force_align_arg_pointer)) void _start(void) {
	dprintf(2, "%d bits\n", (int)sizeof(void *) * 8);
	_exit(creat("boinc_finish_called", 0600) < 0);
}`

func compile(t *testing.T, source string, flags ...string) []byte {
	t.Helper()
	path := filepath.Join(t.TempDir(), "app")
	cc := exec.Command("gcc", append([]string{"-std=gnu17", "-o", path, "-x", "c", "-", "-x", "none"}, flags...)...)
	cc.Stdin = strings.NewReader(source)
	if output, err := cc.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	return must(os.ReadFile(path))
}

func TestPeerOpenCLUnderConfinement(t *testing.T) {
	needLandlock(t)
	r := newRig(t, compile(t, openCLApp, "-l:libOpenCL.so.1"))
	r.expect(r.run(nil), Finished, 0, "computed 42")
	if cached, _ := os.ReadDir(filepath.Join(must(r.store.Home(projectURL)), ".cache", "pocl")); len(cached) == 0 {
		t.Error("the compiled kernel was not kept in the project's home")
	}
}

func TestPeer32BitsUnderConfinement(t *testing.T) {
	needLandlock(t)
	const library = "/usr/lib32/libc.so.6"
	if _, err := os.Stat(library); err != nil {
		t.Skip("libc6-i386 is not installed")
	}
	r := newRig(t, compile(t, oldApp, "-m32", "-nostdlib", "-no-pie", "-fno-pic", library))
	r.expect(r.run(nil), Finished, 0, "32 bits")
}

func TestPeerWrapperUnderConfinement(t *testing.T) {
	needLandlock(t)
	path := os.Getenv("FETCHAGENT_BOINC_WRAPPER")
	if path == "" {
		t.Skip("FETCHAGENT_BOINC_WRAPPER names no build of BOINC's wrapper")
	}
	r := newRig(t, must(os.ReadFile(path)))
	r.appFile(wire.FileRef{Name: "job_1.xml", OpenName: "job.xml"}, []byte(
		"<job_desc>\n<task>\n<application>worker</application>\n<stdin_filename>in</stdin_filename>\n<stdout_filename>out</stdout_filename>\n</task>\n</job_desc>\n"))
	r.appFile(wire.FileRef{Name: "worker_1", OpenName: "worker"}, []byte("#!/bin/sh\ntr a-z A-Z; ! ls ../..\n"))
	r.input(wire.FileRef{Name: "task_in", OpenName: "in"}, "wrapped")
	r.output(wire.FileRef{OpenName: "out"}, wire.File{Name: "task_out"})
	r.expect(r.run(nil), Finished, 0, "Permission denied")
	if got := string(must(r.project().ReadFile("task_out"))); got != "WRAPPED" {
		t.Errorf("the output is %q", got)
	}
}
