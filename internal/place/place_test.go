package place

import (
	"cmp"
	"fmt"
	"slices"
	"testing"

	"pgregory.net/rapid"

	_ "github.com/fetchagent/fetchagent/internal/testkit/sharedtest" // seeds rapid
)

const gb = 1 << 30

// newHost has four CPUs, 8 GB, a large slow card and a small fast one.
func newHost(lanes ...*Lane) *Host {
	for _, l := range lanes {
		if l.Waiting, l.App = true, cmp.Or(l.App, new(Limit)); l.Project == nil {
			l.Project = &Project{Share: 100}
		}
	}
	return &Host{CPUs: 4, Memory: 8 * gb, Cards: []Card{{FLOPS: 1, Memory: 6 * gb}, {FLOPS: 2, Memory: 4 * gb}}, Lanes: lanes}
}

// fill starts tasks from endless queues until none fits, and lists them as "lane:cards".
func fill(h *Host, used *Load) (started []string) {
	for i, on := used.Next(); i >= 0; i, on = used.Next() {
		l := h.Lanes[i]
		used.Add(l, l.Next.Memory, on, 1)
		l.Count(1)
		l.Project.Serve(1)
		started = append(started, fmt.Sprintf("%d:%02b", i, on))
	}
	return started
}

func TestWhatStarts(t *testing.T) {
	limited := func(most int) *Project { return &Project{Limit: Limit{Most: most}, Share: 100} }
	one, two := limited(1), limited(2)
	for _, c := range []struct {
		name  string
		lanes []*Lane
		want  string
	}{
		{"cards first, the faster first; fractions cost no CPU", []*Lane{{CPUs: 1}, {CPUs: 0.4, GPUs: 1, Cards: 3}}, "[1:10 1:01 0:00 0:00 0:00 0:00]"},
		{"whole CPUs do", []*Lane{{CPUs: 1}, {CPUs: 1, GPUs: 1, Cards: 3}}, "[1:10 1:01 0:00 0:00]"},
		{"an urgent task runs though cards take every CPU", []*Lane{{CPUs: 1, Urgent: true}, {CPUs: 2, GPUs: 1, Cards: 3}}, "[1:10 1:01 0:00]"},
		{"the lane with fewest cards chooses first", []*Lane{{GPUs: 1, Cards: 3}, {GPUs: 1, Cards: 2}}, "[1:10 0:01]"},
		{"a tight card comes last", []*Lane{{GPUs: 1, Cards: 3, VideoMemory: 4*gb + 1}}, "[0:01 0:10]"},
		{"video memory bounds sharing", []*Lane{{GPUs: 0.25, Cards: 3, VideoMemory: 3 * gb}}, "[0:10 0:01 0:01]"},
		{"each card has its own measured number", []*Lane{{GPUs: 1, Cards: 3, Shares: []Share{{Tasks: 3}, {}}}}, "[0:10 0:01 0:01 0:01]"},
		{"CPUs that are seen to be used", []*Lane{{CPUs: 1}, {CPUs: 0.1, GPUs: 1, Cards: 1, Shares: []Share{{2, 1}, {}}}}, "[1:01 1:01 0:00 0:00]"},
		{"a limit on each card", []*Lane{{GPUs: 0.33, Cards: 3, App: &Limit{PerCard: []int{2, 1}}}, {GPUs: 0.33, Cards: 3, Next: Task{Serial: 1}}}, "[0:10 1:01 0:01 1:10 0:01 1:10]"},
		{"a card that is kept for another", []*Lane{{GPUs: 1, Cards: 3, Kept: 2}}, "[0:01]"},
		{"a task on two cards", []*Lane{{GPUs: 2, Cards: 3}}, "[0:11]"},
		{"memory", []*Lane{{CPUs: 1, Next: Task{Memory: 3 * gb}}}, "[0:00 0:00]"},
		{"too large a task runs alone", []*Lane{{CPUs: 1, Next: Task{Memory: 9 * gb}}}, "[0:00]"},
		{"shares", []*Lane{{CPUs: 1, Project: &Project{Share: 300}}, {CPUs: 1}}, "[0:00 1:00 0:00 0:00]"},
		{"urgency beats shares", []*Lane{{CPUs: 2}, {CPUs: 2, Urgent: true}}, "[1:00 1:00]"},
		{"the one place goes to the faster card", []*Lane{{GPUs: 1, Cards: 1, Project: one}, {GPUs: 1, Cards: 3, Project: one}}, "[1:10]"},
		{"cards and CPUs share a limit", []*Lane{{CPUs: 1, Project: two}, {GPUs: 1, Cards: 1, Project: two}}, "[1:01 0:00]"},
	} {
		h := newHost(c.lanes...)
		if got := fmt.Sprint(fill(h, new(h.Idle()))); got != c.want {
			t.Errorf("%s: started %s, want %s", c.name, got, c.want)
		}
	}
}

func draw[T any](t *rapid.T, from ...T) T { return rapid.SampledFrom(from).Draw(t, "") }

// Work fetch sizes its requests by the counts, and the engine starts tasks one by one.
func TestCountsAgreeWithStarts(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		anyLane := func() *Lane {
			l := &Lane{CPUs: draw(t, 0.3, 0.5, 1, 2, 3), Next: Task{Memory: draw[float64](t, 0, gb, 3*gb, 9*gb)}}
			if draw(t, false, true) {
				l.GPUs, l.Cards, l.VideoMemory = draw(t, 0.25, 0.33, 0.5, 1), 1, draw[int64](t, 0, 2*gb, 7*gb)
			}
			return l
		}
		l, other := anyLane(), anyLane()
		h := newHost(l)
		h.Cards[0].Tasks, h.Paused = draw(t, 0, 0, 3), draw[CardSet](t, 0, 0, 0, 1)
		if l.GPUs > 0 {
			l.Shares, l.App.PerCard = draw(t, nil, []Share{{Tasks: 4}, {}}), draw(t, nil, []int{2, 0})
		}
		other.App = draw(t, new(Limit), l.App)
		used := h.Idle()
		used.Add(other, other.Next.Memory, other.Cards, draw(t, 0, 1))
		want := used.CPUsFor(l.CPUs)
		if l.GPUs > 0 {
			want = used.CardFor(0, h.Portion(l, 0), l.VideoMemory)
			want = min(want, float64(used.SeatsFor(l.App, 0)))
		}
		want = max(min(want, used.MemoryFor(l.Next.Memory)), 0)
		if got := len(fill(h, &used)); float64(got) != want {
			t.Fatalf("%d started, and %g were counted", got, want)
		}
	})
}

func TestReview(t *testing.T) {
	const hour = 3600
	for _, c := range []struct {
		name             string
		rivals, limit    int
		due              float64 // hours, for eight tasks of four hours
		urgent, critical bool
	}{
		{"in time on all the CPUs", 0, 0, 18, false, false},
		{"not within the margin", 0, 0, 12, true, false},
		{"not on half of them", 1, 0, 18, true, false},
		{"under a limit, with the margin to lose", 0, 2, 24, true, false},
		{"under a limit, with nothing to lose", 0, 2, 20, true, true},
	} {
		l := &Lane{CPUs: 1, Project: &Project{Limit: Limit{Most: c.limit}, Share: 100}}
		h := newHost([]*Lane{l, {CPUs: 1}}[:1+c.rivals]...)
		tasks := slices.Repeat([]Due{{Remaining: 4 * hour, Deadline: c.due * hour, Margin: Margin(c.due * hour)}}, 8)
		if h.Review(l, Queue{Availability: 1, Tasks: slices.Values(tasks)}); l.Urgent != c.urgent || l.Critical != c.critical {
			t.Errorf("%s: urgent %v, critical %v", c.name, l.Urgent, l.Critical)
		}
	}
}
