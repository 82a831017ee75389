package testproject

import (
	"math/rand/v2"
	"net/http"
	"strconv"
)

// Step is a kind of request at which a [Fault] can strike.
type Step string

// The steps.
const (
	Scheduling  Step = "scheduler"
	Downloading Step = "download"
	Uploading   Step = "upload"
)

// Fault is a way in which a request goes wrong.
type Fault string

// The faults.
const (
	NoFault Fault = ""
	// Busy answers 503 and does nothing.
	Busy Fault = "busy"
	// Drop acts on the request, and closes the connection without an answer.
	Drop Fault = "drop"
	// Cut closes the connection halfway through an upload, or else through the answer.
	Cut Fault = "cut"
)

// RandomFaults returns an Options.Fault that strikes the given share of requests.
func RandomFaults(seed uint64, share float64) func(Step) Fault {
	random := rand.New(rand.NewPCG(seed, 1))
	return func(Step) Fault {
		if random.Float64() >= share {
			return NoFault
		}
		return [...]Fault{Busy, Drop, Cut}[random.IntN(3)]
	}
}

func (p *Project) fault(step Step) Fault {
	if p.options.Fault == nil {
		return NoFault
	}
	p.telling.Lock()
	defer p.telling.Unlock()
	return p.options.Fault(step)
}

// answer sends an XML body, as far as the fault lets it.
func answer(w http.ResponseWriter, fault Fault, body []byte) {
	w.Header().Set("Content-Length", strconv.Itoa(len(body)))
	deliver(w, fault, func(w http.ResponseWriter) { writeXML(w, body) })
}

func deliver(w http.ResponseWriter, fault Fault, write func(http.ResponseWriter)) {
	switch fault {
	case Busy:
		http.Error(w, "busy", http.StatusServiceUnavailable)
	case Drop:
		panic(http.ErrAbortHandler)
	case Cut:
		write(&cutter{ResponseWriter: w})
	default:
		write(w)
	}
}

// cutter lets half of the stated length through.
type cutter struct {
	http.ResponseWriter
	written int
}

func (c *cutter) Write(data []byte) (int, error) {
	length, _ := strconv.Atoi(c.Header().Get("Content-Length"))
	if room := length/2 - c.written; len(data) > room {
		_, _ = c.ResponseWriter.Write(data[:room])
		_ = http.NewResponseController(c.ResponseWriter).Flush()
		panic(http.ErrAbortHandler)
	}
	c.written += len(data)
	return c.ResponseWriter.Write(data)
}
