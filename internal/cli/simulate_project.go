package cli

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/fetchagent/fetchagent/appconfig"
	"github.com/fetchagent/fetchagent/internal/lab/sim"
	"github.com/fetchagent/fetchagent/internal/text/textfile"
)

const projectSettingsHelp = `  share=N            its resource share (default 100)
  app-config=FILE    the volunteer's app_config.xml (default: the folder's, if any)
  limit=N            at most N tasks in progress, beside the folder's own limits
  refill=6h|never    queue the catalog's jobs about this often, or once (default: endless jobs)
  overrun=X          jobs take X times their estimate
  outages=P%         it is down for this much of the time
  lost-replies=P%    this many of its replies never arrive`

// loadSimulatedProject reads DIR[,KEY=VALUE...]. The folder's name may have commas.
func loadSimulatedProject(cmd *cobra.Command, spec string) (p sim.Project, err error) {
	parts := strings.Split(spec, ",")
	n := len(parts)
	for n > 1 && strings.Contains(parts[n-1], "=") {
		n--
	}
	dir, configFile := strings.Join(parts[:n], ","), ""
	if exists(filepath.Join(dir, appconfig.AppConfigFile)) {
		configFile = filepath.Join(dir, appconfig.AppConfigFile)
	}
	if p.Model, err = loadProject(cmd, dir); err != nil {
		return p, err
	}
	p.Name, p.Share = cmp.Or(p.Model.Config.Name, filepath.Base(dir)), 100
	for _, setting := range parts[n:] {
		key, value, _ := strings.Cut(setting, "=")
		if key, value = strings.TrimSpace(key), strings.TrimSpace(value); key == "app-config" {
			configFile = value
		} else if err := setSimulated(&p, key, value); err != nil {
			return p, usagef("--project: %s: %v", setting, err)
		}
	}
	if configFile != "" {
		p.AppConfig, err = readMeantAppConfig(configFile)
	}
	return p, err
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func setSimulated(p *sim.Project, key, value string) (err error) {
	switch key {
	case "share":
		p.Share, err = numberWithin(value, 0, 1e9)
	case "overrun":
		p.Overrun, err = numberWithin(value, 0.01, 100)
	case "outages":
		p.Outages, err = percentage(value)
	case "lost-replies":
		p.LostReplies, err = percentage(value)
	case "limit":
		n, bad := strconv.Atoi(value)
		if p.Model.Config.Limits.Total.Tasks = n; bad != nil || n < 1 {
			err = errors.New("want a whole number above 0")
		}
	case "refill":
		every, bad := time.ParseDuration(value)
		if p.Refill = every.Seconds(); value == "never" {
			p.Refill = math.Inf(1)
		} else if bad != nil || every < time.Minute {
			err = errors.New("want never, or a minute or more, such as 30m or 48h")
		}
	default:
		err = errors.New("the keys are share, app-config, limit, refill, overrun, outages and lost-replies")
	}
	return err
}

func numberWithin(text string, least, most float64) (float64, error) {
	if x, err := strconv.ParseFloat(text, 64); err == nil && x >= least && x <= most {
		return x, nil
	}
	return 0, fmt.Errorf("want a number from %g to %.0f", least, most)
}

// percentage insists on the sign, as 0.5 could mean a half or half a percent.
func percentage(text string) (fraction float64, err error) {
	digits, signed := strings.CutSuffix(text, "%")
	if x, err := numberWithin(digits, 0, 100); err == nil && (signed || x == 0) {
		return x / 100, nil
	}
	return 0, errors.New("want a percentage from 0% to 100%, with its sign")
}

// readMeantAppConfig gives all policies the file as its author meant it.
func readMeantAppConfig(path string) (appconfig.AppConfig, error) {
	text, err := textfile.Read(path, appconfig.MaxBytes)
	if err != nil {
		return appconfig.AppConfig{}, err
	}
	if kind, _ := appconfig.KindOf(path, []byte(text)); kind != appconfig.KindAppConfig {
		return appconfig.AppConfig{}, fmt.Errorf("%s is not an app_config.xml", path)
	}
	reading, err := appconfig.ReadAppConfig([]byte(text))
	return reading.Meant, err
}
