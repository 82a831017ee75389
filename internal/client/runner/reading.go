package runner

// Reading is what a run has come to, as of the last look at it.
type Reading struct {
	Slot int
	// PID heads the run's processes.
	PID                              int
	CPUSeconds, CheckpointCPUSeconds float64
	Resident                         int64 // bytes
}

// Reading may be called at any time, also after the run has ended.
func (p *Process) Reading() Reading {
	p.mu.Lock()
	defer p.mu.Unlock()
	r := Reading{Slot: p.slot.Number, CPUSeconds: p.record.Latest.CPUSeconds, CheckpointCPUSeconds: p.record.Checkpoint.CPUSeconds, Resident: p.lastResident}
	if p.supervisor != nil {
		r.PID = p.supervisor.pid
	}
	return r
}
