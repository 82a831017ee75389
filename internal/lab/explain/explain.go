// Package explain holds each of a host's processors against each of a
// project's app versions, by asking the model about one at a time.
package explain

import (
	"cmp"
	"math/rand/v2"
	"slices"

	"github.com/fetchagent/fetchagent/fetch/selection"
	"github.com/fetchagent/fetchagent/internal/version"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
	"github.com/fetchagent/fetchagent/schedclient/wire"
)

// Question is a project, with a request, a host or both.
type Question struct {
	Project *selection.Project
	// Origins is set for a project that [Guess] made up.
	Origins Origins
	Request *wire.Request
	Host    *probe.Host
	// Report is how the host's cards are described.
	Report coproc.Options
	// Random decides the predicted reply; without it, the likeliest is given.
	Random *rand.Rand
}

// Explanation is the answer.
type Explanation struct {
	// Request is the question's, or one made for its host.
	Request    *wire.Request
	Prediction *selection.Prediction
	// Guessed is set when the project's queue and rules are unknown, so that
	// only the verdicts, and not the predicted reply, mean anything.
	Guessed bool
	// Supposed is the platform that the columns take the host to have, where
	// the project does not know its own. The Prediction is for its own.
	Supposed string
	Columns  []Column
	// Homeless holds the versions for a resource that the host does not have.
	Homeless []Cell
	// Idle holds the cards that nothing can compute on.
	Idle []*probe.Device
}

// Column is the CPU, or some cards that are alike.
type Column struct {
	Resource wire.Resource
	Name     string
	Count    int
	// Cards are those known to be described, of which there are none without a host.
	Cards []*probe.Device
	// AsReported is set when the description is a given request's, not fetchagent's own.
	AsReported bool
	// BoardMemory is the card's if BoardKnown, and otherwise the most that its description states.
	BoardMemory int64
	BoardKnown  bool
	// Undescribed is set for cards that a file counts beside the one that it describes.
	Undescribed bool
	Cells       []Cell
	Choices     []Choice
}

// Cell is the verdict on one version.
type Cell struct {
	selection.Verdict
	Origin Origin
}

// Obsolete reports whether the version is for another platform or out of use,
// so that no change on this host would bring it.
func (c *Cell) Obsolete() bool {
	return c.Fails(selection.CheckPlatform) || c.Fails(selection.CheckCurrent)
}

// Explain fails only if the project is at fault.
func Explain(q Question) (*Explanation, error) {
	e := &Explanation{Request: q.Request, Guessed: q.Origins != nil}
	if e.Request == nil {
		e.Request = requestFor(q.Host, q.Report, q.Project)
	}
	var err error
	if e.Prediction, err = selection.Predict(q.Project, e.Request, e.Request.TimeStats.Now, q.Random); err != nil {
		return nil, err
	}
	if len(e.Prediction.Verdicts) > 0 {
		return e, e.addColumns(&q)
	}
	// A file of cards often names no platform, and its cards can be judged all the same.
	if q.Request != nil || len(q.Project.Versions) == 0 || !slices.ContainsFunc(e.Prediction.Refusals, isPlatform) {
		return e, nil
	}
	other := *q.Host
	other.System.Platform, q.Host = q.Project.Versions[0].Platform, &other
	supposed, err := Explain(q)
	if err != nil {
		return nil, err
	}
	supposed.Supposed, supposed.Prediction = other.System.Platform, e.Prediction
	return supposed, nil
}

func isPlatform(f selection.Failure) bool { return f.Check == selection.CheckPlatform }

func (e *Explanation) addColumns(q *Question) error {
	e.add(q, Column{Resource: wire.CPU, Name: e.Request.Host.CPUModel, Count: e.Request.Host.CPUs, AsReported: q.Request != nil}, e.Prediction)
	for _, r := range wire.GPUs() {
		before := len(e.Columns)
		if err := e.addCards(q, r); err != nil {
			return err
		}
		if len(e.Columns) == before {
			e.Homeless = append(e.Homeless, q.cells(&Column{Resource: r}, e.Prediction)...)
		}
	}
	if q.Host != nil {
		for i := range q.Host.Devices {
			if card := &q.Host.Devices[i]; !card.Usable() {
				e.Idle = append(e.Idle, card)
			}
		}
	}
	return nil
}

func (e *Explanation) add(q *Question, c Column, p *selection.Prediction) {
	c.Cells = q.cells(&c, p)
	c.choose()
	e.Columns = append(e.Columns, c)
}

func (q *Question) cells(c *Column, p *selection.Prediction) (cells []Cell) {
	for _, v := range p.Verdicts {
		if v.Resource == c.Resource {
			cells = append(cells, q.Origins.qualify(v, c.AsReported))
		}
	}
	return cells
}

// addCards gives a vendor a column for what the request says of it, and one for
// each kind of card that this does not describe truly.
func (e *Explanation) addCards(q *Question, r wire.Resource) error {
	var classes []coproc.Class
	reported, undescribed := e.Request.Coprocs.Of(r), Column{Resource: r, Name: "unknown card", Undescribed: true}
	if q.Host != nil {
		classes = coproc.Classes(q.Host.Described(), r, q.Report)
		undescribed.Cards = slices.DeleteFunc(q.Host.Usable(probe.Vendor(r)), func(d *probe.Device) bool { return !d.Undescribed() })
		undescribed.Count = len(undescribed.Cards)
	} else if reported != nil {
		undescribed.Count = max(reported.Count-1, 0)
	}
	if q.Request != nil && reported != nil && reported.Count > 0 {
		c := Column{Resource: r, Name: blockName(reported), Count: max(reported.Count-undescribed.Count, 1), AsReported: true}
		c.BoardMemory, c.BoardKnown = boardMemory(reported, classes)
		said := coproc.Describe(r, reported)
		if i := slices.IndexFunc(classes, func(class coproc.Class) bool { return class.Description == said }); i >= 0 {
			c.Cards = classes[i].Members
			classes = slices.Delete(classes, i, i+1)
		}
		e.add(q, c, e.Prediction)
	}
	for _, class := range classes {
		req, block := *e.Request, class.Block
		block.Demand = e.Request.Demand(r)
		req.Coprocs.Set(r, &block)
		p, err := selection.Predict(q.Project, &req, req.TimeStats.Now, nil)
		if err != nil {
			return err
		}
		c := Column{Resource: r, Name: blockName(&block), Count: len(class.Members), Cards: class.Members}
		c.BoardMemory, c.BoardKnown = boardMemory(&block, []coproc.Class{class})
		e.add(q, c, p)
	}
	if undescribed.Count > 0 && len(e.Columns) > 0 {
		e.addUndescribed(undescribed, e.Columns[len(e.Columns)-1])
	}
	return nil
}

// addUndescribed adds the cards that a file only counts. Only a version that no card can have is known not to suit them.
func (e *Explanation) addUndescribed(c, best Column) {
	for _, cell := range best.Cells {
		if !cell.Obsolete() {
			cell.Verdict = selection.Verdict{Version: cell.Version, Resource: cell.Resource, Answer: selection.Unknown}
		}
		c.Cells = append(c.Cells, cell)
	}
	e.Columns = append(e.Columns, c)
}

func blockName(block *wire.Coproc) string {
	if name := cmp.Or(block.Name, block.Model); name != "" || block.OpenCL == nil {
		return name
	}
	return block.OpenCL.Name
}

// boardMemory takes the card that a block is named after or, failing that, the block's own word.
func boardMemory(block *wire.Coproc, classes []coproc.Class) (bytes int64, known bool) {
	for _, class := range classes {
		for _, card := range class.Members {
			if card.BoardMemory.Known() && (card.Name.Value == blockName(block) || len(classes) == 1) {
				return card.BoardMemory.Value, true
			}
		}
	}
	return max(block.TotalGlobalMem, int64(block.LocalRAMMB)<<20), false
}

const (
	// bufferSeconds is the stock client's default: 0.1 days, and half a day more.
	bufferSeconds = 0.6 * 86400
	plentyOfDisk  = 100 << 30
)

// requestFor is the first request of an idle host that is always on, and has room on its disk.
func requestFor(h *probe.Host, report coproc.Options, p *selection.Project) *wire.Request {
	req := &wire.Request{
		Authenticator: cmp.Or(p.User.Key, "any"), HostID: cmp.Or(p.Host.ID, 1), Seqno: p.Host.Seqno,
		ClientMajor: version.ProtocolMajor, ClientMinor: version.ProtocolMinor, ClientRelease: version.ProtocolRelease,
		KnowsPlanClasses: true,
		Platform:         h.System.Platform, Host: coproc.HostInfo(*h), WorkSeconds: bufferSeconds,
		TimeStats: wire.TimeStats{OnFraction: 1, ActiveFraction: 1, GPUActiveFraction: 1},
	}
	req.Host.DiskTotal, req.Host.DiskFree = plentyOfDisk, plentyOfDisk
	for _, name := range h.System.AltPlatforms {
		req.AltPlatforms = append(req.AltPlatforms, wire.Platform{Name: name})
	}
	ask := func(r wire.Resource, n int) {
		req.SetDemand(r, wire.Demand{Seconds: bufferSeconds * float64(n), Instances: float64(n)})
	}
	ask(wire.CPU, req.Host.CPUs)
	for r, classes := range coproc.Report(h.Described(), report) {
		req.Coprocs.Set(r, new(classes[0].Block))
		ask(r, classes[0].Block.Count)
	}
	return req
}
