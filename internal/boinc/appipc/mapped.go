package appipc

import "sync"

// Mapped is [Memory] that lies in our own address space.
type Mapped struct {
	Bytes   []byte
	Release func() error
	// mu also makes the processor store a message's text before its flag.
	mu sync.Mutex
}

// ReadAt implements [Memory].
func (m *Mapped) ReadAt(p []byte, offset int64) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return copy(p, m.Bytes[offset:]), nil
}

// WriteAt implements [Memory].
func (m *Mapped) WriteAt(p []byte, offset int64) (int, error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return copy(m.Bytes[offset:], p), nil
}

// Close implements [Memory].
func (m *Mapped) Close() error { return m.Release() }
