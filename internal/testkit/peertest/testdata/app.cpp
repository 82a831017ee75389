// An application on the real BOINC API that takes the demo application's input
// and gives its shortest output: the SHA-256 sum of the input.
//
// With --early it also writes the output "part", and waits until that is uploaded.
// With --answer it waits for the answer to its trickle message.
// With --postpone its first run is a temporary exit.

#include <cstdio>
#include <fstream>
#include <set>
#include <string>

#include "boinc_api.h"
#include "util.h"

namespace {

std::string resolve(const char* open_name) {
    std::string path;
    boinc_resolve_filename_s(open_name, path);
    return path;
}

// Tells what the API made of init_data.xml.
void show_init_data() {
    APP_INIT_DATA init;
    boinc_get_init_data(init);
    fprintf(stderr, "user %s, device %s %d, OpenCL %d, %d CPUs, %d cards, preferences %s\n",
        init.user_name, init.gpu_type, init.gpu_device_num, init.gpu_opencl_dev_index, init.host_info.p_ncpus,
        init.host_info.coprocs.nvidia.count, init.project_preferences ? init.project_preferences : "");
}

void upload_early() {
    std::string name = "part";
    std::ofstream(resolve("part")) << "early\n";
    boinc_upload_file(name);
    while (boinc_upload_status(name) != 0) boinc_sleep(0.1);
    fprintf(stderr, "uploaded early\n");
}

void await_answer() {
    char name[256];
    while (!boinc_receive_trickle_down(name, sizeof name)) boinc_sleep(0.1);
    std::string line;
    std::getline(std::ifstream(name), line);
    fprintf(stderr, "trickle down: %s\n", line.c_str());
}

void compute(int step, int steps) {
    for (; step < steps; step++) {
        // The client knows of a checkpoint only by a change in CPU time.
        for (double until = dtime() + 0.005; dtime() < until;) {}
        boinc_sleep(0.095);
        boinc_fraction_done(double(step + 1) / steps);
        if (boinc_time_to_checkpoint()) {
            std::ofstream("draft") << step + 1;
            rename("draft", "checkpoint");
            boinc_checkpoint_completed();
        }
    }
}

}  // namespace

int main(int argc, char** argv) {
    std::set<std::string> options(argv + 1, argv + argc);
    boinc_init();
    show_init_data();
    if (options.count("--postpone") && !std::ifstream("postponed")) {
        std::ofstream("postponed") << 1;
        boinc_temporary_exit(7, "not now");
    }

    std::string job;
    std::getline(std::ifstream(resolve("in")), job);
    size_t at = job.find("\"seconds\":");
    double seconds;
    if (at == std::string::npos || sscanf(job.c_str() + at, "\"seconds\":%lf", &seconds) != 1) boinc_finish(1);

    int step = 0;
    if (std::ifstream("checkpoint") >> step) {
        fprintf(stderr, "resuming at step %d\n", step);
    } else if (job.find("\"trickle\":true") != std::string::npos) {
        char variety[] = "demo", text[] = "<job/>";
        boinc_send_trickle_up(variety, text);
    }
    if (options.count("--early")) upload_early();
    if (options.count("--answer")) await_answer();
    compute(step, int(seconds * 10));

    setenv("IN", resolve("in").c_str(), 1);
    setenv("OUT", resolve("out").c_str(), 1);
    boinc_finish(system("sha256sum <\"$IN\" | cut -c-64 >\"$OUT\"") != 0);
}
