package sim

import (
	"github.com/fetchagent/fetchagent/fetch"
	"github.com/fetchagent/fetchagent/internal/client/engine"
	"github.com/fetchagent/fetchagent/internal/place"
	"github.com/fetchagent/fetchagent/probe"
	"github.com/fetchagent/fetchagent/probe/coproc"
)

// StockRules make the engine place tasks and take failures as the stock client does.
type StockRules struct{}

// Brand is that of the stock client, which has none.
func (StockRules) Brand() string { return "" }

// Card tells no card from another.
func (StockRules) Card(*probe.Device) place.Card { return place.Card{} }

// CanRun lets a task run on any card that is counted.
func (StockRules) CanRun(coproc.Description, int64, *probe.Device) bool { return true }

// Meets tells no card from another.
func (StockRules) Meets(coproc.Description, *probe.Device) bool { return true }

// Margin is the minimum buffer.
func (StockRules) Margin(_ float64, b fetch.Buffer) float64 { return b.Low() }

// Stalled leaves a task to its project's time limit.
func (StockRules) Stalled(_, _, _ float64) bool { return false }

// Strikes holds no failure against a version.
func (StockRules) Strikes(bool) int { return 0 }

// Speed leaves estimates to the server.
func (StockRules) Speed(_, _, _ float64) float64 { return 0 }

// backOffAsStock follows a failed task, which the stock client takes like a failed
// request. After ten in a row it reads the master page, and counts afresh.
func (w *World) backOffAsStock(p *engine.Project) {
	if !w.Undaunted {
		p.History.Failures %= 10
		p.History = p.History.Failed(fetch.Stock, w.Clock(), w.config.Random())
	}
}
