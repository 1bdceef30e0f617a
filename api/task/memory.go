package task

// ReservedMB is the memory that a slot of this shape takes from its host.
func (s Shape) ReservedMB() int { return s.Resources.MemoryMB + OverheadMB(s.Resources.MemoryMB) }

// SizedShape is Shape for a config that gives memory_mb, and reserves what that needs.
func (c Config) SizedShape() (Shape, error) { return c.Shape(c.MemoryMB + OverheadMB(c.MemoryMB)) }
