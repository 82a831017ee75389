package sysfs

import (
	"cmp"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/fetchagent/fetchagent/probe"
)

// clients follows who has DRM devices open, by the kernel's drm-usage-stats.
type clients struct {
	// files lists, by process, the descriptors of DRM devices. Looking through
	// processes is dear, so only the followed ones are looked through each time.
	files map[int][]string
	// listed has the processes of the last listing, and whether each was new then.
	listed            map[int]bool
	listedAt, sweptAt time.Time
	// unowned has, by card, the bytes that the last sweep found nobody for. due is set when that has grown.
	unowned map[string]probe.Size
	due     bool
	partial bool
	last    map[clientKey]client
	lastAt  time.Time
}

// Most programs open a card as they start, so each is looked through at its first two listings.
// A sweep finds the rest, and comes early when nobody is known to have some further memory.
const (
	listPeriod, sweepPeriod = 20 * time.Second, 30 * time.Minute
	worthASweep             = 256 << 20
)

type clientKey struct{ address, id string }

// client is one open DRM file.
type client struct {
	pid     int
	memory  *probe.Size // on the card
	borrows probe.Size  // of the host's
	engines map[string]engine
}

// engine counts nanoseconds, or cycles out of total.
type engine struct{ busy, total, capacity float64 }

// An OpenCL runtime opens every card, so a process computes on one only with so much memory or time.
const (
	leastWorkingMemory = 64 << 20
	leastWorkingLoad   = 0.01
)

func numbered(dir string) (all []int) {
	entries, _ := names(os.Open(dir))
	for _, name := range entries {
		if n, err := strconv.Atoi(name); err == nil {
			all = append(all, n)
		}
	}
	return all
}

// look notes a process's DRM descriptors, and reports whether we may see them.
func (c *clients) look(proc string, pid int) (allowed bool) {
	delete(c.files, pid)
	fds, err := descriptors(filepath.Join(proc, strconv.Itoa(pid)))
	if len(fds) > 0 {
		c.files[pid] = fds
	}
	return !errors.Is(err, fs.ErrPermission)
}

// descriptors returns those of a process that may be of DRM devices. In a copied tree, which has no links, that is all.
func descriptors(process string) ([]string, error) {
	links, err := os.OpenRoot(filepath.Join(process, "fd")) // which spares the kernel the path of each
	if errors.Is(err, fs.ErrNotExist) {
		return names(os.Open(filepath.Join(process, "fdinfo")))
	} else if err != nil {
		return nil, err
	}
	defer links.Close()
	all, err := names(links.Open("."))
	var drm []string
	for _, fd := range all {
		switch target, err := links.Readlink(fd); {
		case errors.Is(err, fs.ErrPermission):
			return nil, err
		case err != nil || strings.HasPrefix(target, "/dev/dri/"):
			drm = append(drm, fd)
		}
	}
	return drm, err
}

func names(dir *os.File, err error) ([]string, error) {
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.Readdirnames(0)
}

// find brings files up to date, and returns the followed processes that we may not see.
func (c *clients) find(proc string, followed []int, now time.Time) (hidden []int) {
	if c.files == nil || now.Sub(c.listedAt) >= listPeriod {
		all, sweep := numbered(proc), c.files == nil || c.due || now.Sub(c.sweptAt) >= sweepPeriod
		if sweep {
			c.files, c.sweptAt, c.partial = map[int][]string{}, now, !slices.Contains(all, 1) // as under hidepid
			c.unowned, c.due = map[string]probe.Size{}, false
		}
		listed := make(map[int]bool, len(all))
		for _, pid := range all {
			young, known := c.listed[pid]
			if listed[pid] = !known && c.listed != nil; sweep || young || !known {
				c.partial = !c.look(proc, pid) || c.partial
			}
		}
		c.listed, c.listedAt = listed, now
	}
	return slices.DeleteFunc(followed, func(pid int) bool { return c.look(proc, pid) })
}

// read returns the clients of some device nodes. To read another's would wake its card.
func (c *clients) read(proc string, nodes []string, first []int) map[clientKey]client {
	all := map[clientKey]client{}
	// A descriptor that several processes share counts once, and for a followed one if it can.
	for _, pid := range slices.Concat(first, slices.DeleteFunc(slices.Sorted(maps.Keys(c.files)), func(pid int) bool { return slices.Contains(first, pid) })) {
		for _, fd := range c.files[pid] {
			dir := filepath.Join(proc, strconv.Itoa(pid))
			if target, err := os.Readlink(filepath.Join(dir, "fd", fd)); err == nil && !slices.Contains(nodes, filepath.Base(target)) {
				continue
			}
			key, one := parseClient(read(dir, "fdinfo", fd))
			key.id = cmp.Or(key.id, strconv.Itoa(pid)+"/"+fd)
			if _, counted := all[key]; key.address != "" && !counted {
				one.pid = pid
				all[key] = one
			}
		}
	}
	return all
}

func parseClient(text string) (clientKey, client) {
	values, c := fields(text, ":"), client{engines: map[string]engine{}}
	regions := map[string]probe.Size{}
	for key, value := range values {
		n, unit, _ := strings.Cut(value, " ")
		count, err := strconv.ParseUint(n, 10, 64)
		if err != nil {
			continue
		}
		// amdgpu gives what is resident under an older name, or under both.
		if region, ok := cutAny(key, "drm-resident-", "drm-memory-"); ok {
			regions[region] = probe.Size(count << map[string]int{"KiB": 10, "MiB": 20}[unit])
		} else if name, ok := cutAny(key, "drm-engine-", "drm-cycles-"); ok && !strings.HasPrefix(name, "capacity-") {
			total, _ := strconv.ParseFloat(values["drm-total-cycles-"+name], 64)
			capacity, _ := strconv.ParseFloat(values["drm-engine-capacity-"+name], 64)
			if unit == "ns" || total > 0 {
				c.engines[name] = engine{float64(count), total, max(capacity, 1)}
			}
		}
	}
	for region, size := range regions {
		if _, onCard := cutAny(region, "vram", "local"); onCard {
			c.memory = plus(c.memory, size)
		} else {
			c.borrows += size
		}
	}
	return clientKey{probe.NormalAddress(values["drm-pdev"]), values["drm-client-id"]}, c
}

func cutAny(s string, prefixes ...string) (rest string, ok bool) {
	for _, prefix := range prefixes {
		if rest, ok = strings.CutPrefix(s, prefix); ok {
			break
		}
	}
	return rest, ok
}

func plus(sum *probe.Size, more probe.Size) *probe.Size {
	return new(*cmp.Or(sum, new(probe.Size)) + more)
}

// loads returns the part of each engine's time that a client has had since its last reading.
func (c *clients) loads(key clientKey, one client, now time.Time) map[string]float64 {
	loads := map[string]float64{}
	for name, e := range one.engines {
		last, ok := c.last[key].engines[name]
		span := cmp.Or(e.total-last.total, float64(now.Sub(c.lastAt)))
		if ok && span > 0 {
			// A counter may fall back for a while, and is then to be taken as standing still.
			e.busy = max(e.busy, last.busy)
			one.engines[name], loads[name] = e, (e.busy-last.busy)/span/e.capacity
		}
	}
	return loads
}

func (m *Meter) addUsers(readings []probe.Reading, cards []probe.Target, families map[int][]int, now time.Time) {
	if len(cards) == 0 {
		return
	}
	c, proc, followed := &m.clients, filepath.Join(m.Root, "proc"), slices.Concat(slices.Collect(maps.Values(families))...)
	var nodes []string
	for _, card := range cards {
		for _, node := range glob(deviceDir(m.Root, card.PCIAddress), "drm/*") {
			nodes = append(nodes, filepath.Base(node))
		}
	}
	hidden := c.find(proc, slices.Clone(followed), now)
	all := c.read(proc, nodes, followed)
	seesTasks := slices.ContainsFunc(slices.Collect(maps.Values(all)), func(one client) bool { return slices.Contains(followed, one.pid) })
	for i, card := range cards {
		r, rocm := &readings[i], m.rocmUsers(card.PCIAddress)
		users := c.sum(r, card.PCIAddress, all, now)
		for pid, size := range rocm {
			u, known := users[pid]
			u.Memory, u.Bystander = new(max(*plus(u.Memory, 0), size)), (u.Bystander || !known) && size < leastWorkingMemory
			users[pid] = u
		}
		c.account(card.PCIAddress, r.UsedMemory, users)
		// A task that we can see neither way might be on any card.
		blind := len(users) == 0 && c.partial && !seesTasks
		for _, family := range families {
			blind = blind || slices.ContainsFunc(family, func(pid int) bool { return slices.Contains(hidden, pid) }) &&
				!slices.ContainsFunc(family, func(pid int) bool { _, seen := rocm[pid]; return seen })
		}
		if r.Partial = c.partial; !blind {
			r.Users = []probe.User{}
			for _, pid := range slices.Sorted(maps.Keys(users)) {
				r.Users = append(r.Users, probe.User{PID: pid, Memory: users[pid].Memory, Bystander: users[pid].Bystander})
			}
		}
	}
	c.last, c.lastAt = all, now
}

// account notes how much of a card's memory no known user has.
func (c *clients) account(address string, used *probe.Size, users map[int]probe.User) {
	rest := *plus(used, 0)
	for _, u := range users {
		rest -= *plus(u.Memory, 0)
	}
	if was, noted := c.unowned[address]; !noted {
		c.unowned[address] = max(rest, 0)
	} else if rest >= was+worthASweep {
		c.due = true
	}
}

// sum returns a card's users by process. If they are all known, they also give what its driver does not.
func (c *clients) sum(r *probe.Reading, address string, all map[clientKey]client, now time.Time) map[int]probe.User {
	users, engines := map[int]probe.User{}, map[string]float64{}
	var used *probe.Size
	for key, one := range all {
		if key.address != address {
			continue
		}
		u, known := users[one.pid]
		u.Bystander = (u.Bystander || !known) && *plus(one.memory, one.borrows) < leastWorkingMemory
		for name, load := range c.loads(key, one, now) {
			engines[name] += load
			u.Bystander = u.Bystander && load < leastWorkingLoad
		}
		if one.memory != nil {
			u.Memory, used = plus(u.Memory, *one.memory), plus(used, *one.memory)
		}
		users[one.pid] = u
	}
	if !c.partial {
		if r.UsedMemory = cmp.Or(r.UsedMemory, used); r.Utilization == nil && len(engines) > 0 {
			r.Utilization = new(min(slices.Max(slices.Collect(maps.Values(engines))), 1))
		}
	}
	return users
}

// rocmUsers returns the bytes that each process has on a card through KFD, which any account may read.
func (m *Meter) rocmUsers(address string) map[int]probe.Size {
	kfd := filepath.Join(m.Root, "sys/class/kfd/kfd")
	pids, users := numbered(filepath.Join(kfd, "proc")), map[int]probe.Size{}
	if !m.HostPIDs || len(pids) == 0 {
		return nil
	}
	for _, node := range glob(kfd, "topology/nodes/*") {
		if kfdAddress(fields(read(node, "properties"), " ")) != address {
			continue
		}
		for _, pid := range pids {
			if size := per(1, filepath.Join(kfd, "proc", strconv.Itoa(pid)), "vram_"+read(node, "gpu_id")); size != nil {
				users[pid] = *plus(new(users[pid]), probe.Size(*size))
			}
		}
	}
	return users
}
