package guiserver

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/boinc/boincxml"
	"github.com/fetchagent/fetchagent/internal/client/api"
	"github.com/fetchagent/fetchagent/internal/version"
)

// request is the element that names an operation.
type request = *boincxml.Element

type operation func(context.Context, *session, request) (reply, error)

// views are open to all on this computer, as the stock client's are.
var views = map[string]operation{
	"exchange_versions":      exchangeVersions,
	"get_state":              getState,
	"get_host_info":          getHostInfo,
	"get_cc_status":          showing(status),
	"get_project_status":     showing(func(c *session, s *api.Snapshot, _ request) reply { return within("projects", c.projects(s)) }),
	"get_results":            showing(results),
	"get_simple_gui_info":    showing(simpleInfo),
	"get_screensaver_tasks":  showing(screensaverTasks),
	"get_file_transfers":     showing(transfers),
	"get_daily_xfer_history": showing(traffic),
	"get_statistics":         showing(statistics),
	"get_disk_usage":         getDiskUsage,
	"get_old_results":        getOldResults,
	"get_messages":           getMessages,
	"get_message_count":      getMessageCount,
	"get_all_projects_list":  getProjectList,
	// Every notice is of this computer or its owner's accounts.
	"get_notices_public": always("<notices>\n</notices>\n"),
	"get_newer_version":  always("<newer_version></newer_version>\n<download_url></download_url>\n"),
}

// privateViews need the password.
var privateViews = map[string]operation{
	"get_notices":               showing(notices),
	"acct_mgr_info":             showing(managerInfo),
	"get_project_init_status":   always("<get_project_init_status>\n<url></url>\n<name></name>\n</get_project_init_status>\n"),
	"get_global_prefs_working":  getPreferences,
	"get_global_prefs_file":     getSitePreferences,
	"get_global_prefs_override": getConfig(appconfig.KindPreferences),
	"get_cc_config":             getConfig(appconfig.KindClientConfig),
	"get_app_config":            getConfig(appconfig.KindAppConfig),
	"get_proxy_settings":        getProxy,
}

// orders need the password, and what is shown next is looked at anew.
var orders = map[string]operation{
	"set_run_mode":     setMode(api.Computing),
	"set_gpu_mode":     setMode(api.GPUs),
	"set_network_mode": setMode(api.Network),

	"project_suspend":               onProject(pauseProject(true)),
	"project_resume":                onProject(pauseProject(false)),
	"project_nomorework":            onProject(allowWork(false)),
	"project_allowmorework":         onProject(allowWork(true)),
	"project_detach_when_done":      onProject(detachWhenDone(true)),
	"project_dont_detach_when_done": onProject(detachWhenDone(false)),
	"project_update":                onProject(update),
	"project_reset":                 onProject(reset),
	"project_detach":                onProject(detach),
	"suspend_result":                onProject(pauseTask(true)),
	"resume_result":                 onProject(pauseTask(false)),
	"abort_result":                  onProject(abortTask),
	"retry_file_transfer":           onProject(steerTransfer(false)),
	"abort_file_transfer":           onProject(steerTransfer(true)),
	"network_available":             retryTransfers,

	"get_project_config":      askSite,
	"get_project_config_poll": polling("project_config", func(c *session) *job { return &c.site }),
	"lookup_account":          findAccount,
	"lookup_account_poll":     polling("account_out", func(c *session) *job { return &c.account }),
	"create_account":          findAccount,
	"create_account_poll":     polling("account_out", func(c *session) *job { return &c.account }),
	"project_attach":          attach,
	"project_attach_poll":     polling(attachReply, func(c *session) *job { return &c.attach }),
	"acct_mgr_rpc":            callManager,
	"acct_mgr_rpc_poll":       polling(managerReply, func(c *session) *job { return &c.manager }),

	"set_global_prefs_override":  setConfig(appconfig.KindPreferences),
	"set_cc_config":              setConfig(appconfig.KindClientConfig),
	"set_app_config":             setConfig(appconfig.KindAppConfig),
	"set_proxy_settings":         setProxy,
	"read_global_prefs_override": reread,
	"read_cc_config":             reread,

	"run_benchmarks":   reprobe(true),
	"reset_host_info":  reprobe(false),
	"quit":             func(ctx context.Context, c *session, _ request) (reply, error) { return done(c.agent.Quit(ctx)) },
	"set_language":     always("<success/>\n"), // the agent speaks only English
	"set_host_info":    refusing("fetchagent tells projects only what it has probed"),
	"run_graphics_app": refusing("fetchagent shows no graphics"),
}

func showing(show func(*session, *api.Snapshot, request) reply) operation {
	return func(ctx context.Context, c *session, r request) (reply, error) {
		s, err := c.look(ctx)
		if err != nil {
			return nil, err
		}
		return show(c, s, r), nil
	}
}

func always(text string) operation {
	return func(context.Context, *session, request) (reply, error) { return markup(text), nil }
}

func refusing(why string) operation {
	return func(context.Context, *session, request) (reply, error) { return nil, errors.New(why) }
}

func flag(r request, name string) bool {
	on, _ := r.Child(name).Bool()
	return on
}

func exchangeVersions(_ context.Context, c *session, r request) (reply, error) {
	c.program = fmt.Sprintf("%.100s", r.Child("name").Text())
	return element("server_version", struct {
		Major   int `boinc:"major"`
		Minor   int `boinc:"minor"`
		Release int `boinc:"release"`
	}{version.ProtocolMajor, version.ProtocolMinor, version.ProtocolRelease}), nil
}

func setMode(activity api.Activity) operation {
	const longest = 100 * 365 * 24 * 60 * 60 // seconds; more would overflow
	return func(ctx context.Context, c *session, r request) (reply, error) {
		seconds, ok := r.Child("duration").Float()
		if !ok && r.Child("duration") != nil {
			return nil, errors.New("the duration is not a number")
		}
		for _, mode := range []api.Mode{api.Always, api.Auto, api.Never, api.Restore} {
			if flag(r, string(mode)) {
				_, err := c.agent.SetMode(ctx, api.SetMode{Activity: activity, Mode: mode, For: time.Duration(min(seconds, longest) * float64(time.Second))})
				return done(err)
			}
		}
		return nil, stockError("Missing mode")
	}
}

func reread(ctx context.Context, c *session, _ request) (reply, error) {
	return done(c.agent.Reread(ctx))
}

func reprobe(benchmark bool) operation {
	return func(ctx context.Context, c *session, _ request) (reply, error) {
		return c.briefly(ctx, func() error { return c.agent.Reprobe(ctx, api.Probe{Benchmark: benchmark}) })
	}
}

// stockError is an error that front ends know by its text.
type stockError string

func (e stockError) Error() string { return string(e) }
