// Package budget divides memory_limit: evenly among the loads that run at once, and within each by purpose.
//
//	pool := budget.NewPool(limit)
//	memory, leave := pool.Join()
//	defer leave()
//	keys := memory.For(budget.MergeKeys).Bytes()
package budget

import (
	"context"
	"sync"
	"sync/atomic"
)

// leastShare is the smallest memory_limit, and so the least that any part is made to work in.
const leastShare = 1 << 20

// Pool is the memory of one run or operation. It is safe for concurrent use.
type Pool struct {
	limit   int64
	members atomic.Int64
}

// NewPool returns a pool of limit bytes.
func NewPool(limit int64) *Pool { return &Pool{limit: limit} }

// Join gives a load an even share of the pool until it calls leave. Further calls of leave do nothing.
func (p *Pool) Join() (share Allowance, leave func()) {
	p.members.Add(1)
	return Allowance{pool: p, alone: p.limit}, sync.OnceFunc(func() { p.members.Add(-1) })
}

// Observe returns an allowance the size of a member's share, and takes nothing from the members.
func (p *Pool) Observe() Allowance { return Allowance{pool: p, alone: p.limit} }

// Allowance is the memory that a load, or a part of one, may hold. It shrinks and grows as others join and leave its pool.
// The zero value allows nothing, for which some parts have a default.
type Allowance struct {
	pool  *Pool
	alone int64
}

// Fixed returns an allowance that is shared with nobody.
func Fixed(bytes int64) Allowance { return Allowance{alone: bytes} }

// For returns the part of a that serves the purpose.
func (a Allowance) For(p Purpose) Allowance {
	a.alone = a.alone / p.of * p.parts
	return a
}

// Bytes returns the present size. Work that lasts should ask again as it goes.
func (a Allowance) Bytes() int64 {
	if a.pool == nil {
		return a.alone
	}
	return a.alone / max(1, min(a.pool.members.Load(), a.pool.limit/leastShare))
}

// Alone returns the size with nobody else in the pool. Limits on input, and whatever decides
// what is stored, go by this, so that the outcome of a load does not depend on the others.
func (a Allowance) Alone() int64 { return a.alone }

type poolKey struct{}

// WithPool has the runs under a context share a pool.
func WithPool(ctx context.Context, p *Pool) context.Context {
	return context.WithValue(ctx, poolKey{}, p)
}

// PoolOf returns the pool of a context, or else a new one of limit bytes.
func PoolOf(ctx context.Context, limit int64) (_ *Pool, shared bool) {
	if p, ok := ctx.Value(poolKey{}).(*Pool); ok {
		return p, true
	}
	return NewPool(limit), false
}
