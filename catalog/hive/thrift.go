package hive

import (
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/apache/thrift/lib/go/thrift"
)

// value is any value of Thrift. An entry is sent back with all that it came with, whatever the metastore's release.
type value struct {
	typ thrift.TType
	// number holds a bool and each kind of integer.
	number int64
	real   float64
	text   string
	fields fields
	// items are those of a list or a set, or a map's keys and values in turn. itemTypes has their one or two types.
	items     []value
	itemTypes []thrift.TType
}

// fields is a struct, by the numbers of its fields.
type fields map[int16]value

func text(s string) value     { return value{typ: thrift.STRING, text: s} }
func structOf(f fields) value { return value{typ: thrift.STRUCT, fields: f} }

func listOf(typ thrift.TType, items []value) value {
	return value{typ: thrift.LIST, items: items, itemTypes: []thrift.TType{typ}}
}

func mapOf(m map[string]string) value {
	v := value{typ: thrift.MAP, itemTypes: []thrift.TType{thrift.STRING, thrift.STRING}}
	for _, key := range slices.Sorted(maps.Keys(m)) {
		v.items = append(v.items, text(key), text(m[key]))
	}
	return v
}

func (v value) textMap() map[string]string {
	m := map[string]string{}
	for i := 0; i+1 < len(v.items); i += 2 {
		m[v.items[i].text] = v.items[i+1].text
	}
	return m
}

var errNotThrift = errors.New("the server does not answer as a Hive metastore does; check the catalog's uri. Kerberos, TLS and HTTP are not supported")

// decoder reads the binary protocol, in which nothing marks the end of a field or of a container.
type decoder struct {
	*thrift.TBinaryProtocol
	// values counts those read, since one byte of a reply can be a whole value.
	values int
}

func (d *decoder) read(ctx context.Context, typ thrift.TType, depth int) (v value, err error) {
	const deepest, mostValues = 32, 1 << 19
	if d.values++; depth > deepest || d.values > mostValues {
		return v, errNotThrift
	}
	v.typ = typ
	size := 0
	switch typ {
	case thrift.BOOL, thrift.BYTE:
		v.number, err = widen(d.ReadByte(ctx))
	case thrift.I16:
		v.number, err = widen(d.ReadI16(ctx))
	case thrift.I32:
		v.number, err = widen(d.ReadI32(ctx))
	case thrift.I64:
		v.number, err = d.ReadI64(ctx)
	case thrift.DOUBLE:
		v.real, err = d.ReadDouble(ctx)
	case thrift.STRING:
		v.text, err = d.ReadString(ctx)
	case thrift.STRUCT:
		v.fields, err = d.readFields(ctx, depth)
	case thrift.LIST, thrift.SET:
		v.itemTypes = make([]thrift.TType, 1)
		v.itemTypes[0], size, err = d.ReadListBegin(ctx)
	case thrift.MAP:
		v.itemTypes = make([]thrift.TType, 2)
		v.itemTypes[0], v.itemTypes[1], size, err = d.ReadMapBegin(ctx)
	default:
		err = errNotThrift
	}
	for i := 0; err == nil && i < size*len(v.itemTypes); i++ {
		var item value
		item, err = d.read(ctx, v.itemTypes[i%len(v.itemTypes)], depth+1)
		v.items = append(v.items, item)
	}
	return v, err
}

func widen[T int8 | int16 | int32](n T, err error) (int64, error) { return int64(n), err }

func (d *decoder) readFields(ctx context.Context, depth int) (fields, error) {
	f := fields{}
	for {
		_, typ, id, err := d.ReadFieldBegin(ctx)
		if err != nil || typ == thrift.STOP {
			return f, err
		}
		if f[id], err = d.read(ctx, typ, depth+1); err != nil {
			return nil, err
		}
	}
}

func (v value) write(ctx context.Context, p *thrift.TBinaryProtocol) (err error) {
	switch v.typ {
	case thrift.BOOL, thrift.BYTE:
		return p.WriteByte(ctx, int8(v.number))
	case thrift.I16:
		return p.WriteI16(ctx, int16(v.number))
	case thrift.I32:
		return p.WriteI32(ctx, int32(v.number))
	case thrift.I64:
		return p.WriteI64(ctx, v.number)
	case thrift.DOUBLE:
		return p.WriteDouble(ctx, v.real)
	case thrift.STRING:
		return p.WriteString(ctx, v.text)
	case thrift.STRUCT:
		for _, id := range slices.Sorted(maps.Keys(v.fields)) {
			if err := errors.Join(p.WriteFieldBegin(ctx, "", v.fields[id].typ, id), v.fields[id].write(ctx, p)); err != nil {
				return err
			}
		}
		return p.WriteFieldStop(ctx)
	case thrift.MAP:
		err = p.WriteMapBegin(ctx, v.itemTypes[0], v.itemTypes[1], len(v.items)/2)
	default:
		err = p.WriteListBegin(ctx, v.itemTypes[0], len(v.items))
	}
	for i := 0; err == nil && i < len(v.items); i++ {
		err = v.items[i].write(ctx, p)
	}
	return err
}
