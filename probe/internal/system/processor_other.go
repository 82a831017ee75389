//go:build !windows

package system

import (
	"context"

	"github.com/shirou/gopsutil/v3/cpu"
)

func processor(ctx context.Context) cpu.InfoStat {
	if infos, _ := cpu.InfoWithContext(ctx); len(infos) > 0 {
		return infos[0]
	}
	return cpu.InfoStat{}
}
