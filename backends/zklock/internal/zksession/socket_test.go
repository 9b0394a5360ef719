package zksession

import (
	"encoding/binary"
	"net"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

// wire records the opcodes of packets that have nothing after them.
type wire struct {
	net.Conn
	opcodes chan uint32
}

func (w wire) Write(data []byte) (int, error) {
	for packet := range slices.Chunk(data, 12) {
		w.opcodes <- binary.BigEndian.Uint32(packet[8:])
	}
	return len(data), nil
}

func TestOnlyCredentialsGoAheadOfTheWatches(t *testing.T) {
	const get, multi, auth, setWatches = 4, 14, 100, 101
	for _, c := range []struct{ written, want []uint32 }{
		{[]uint32{multi, auth, get, setWatches, get}, []uint32{auth, setWatches, multi, get, get}},
		{[]uint32{multi, get}, []uint32{multi, get}}, // the Conn had no watches after all
	} {
		synctest.Test(t, func(t *testing.T) {
			w := wire{opcodes: make(chan uint32, len(c.written))}
			k := &socket{Conn: w, timeout: time.Second}
			k.awaitWatches()
			for _, opcode := range c.written {
				_, err := k.Write(binary.BigEndian.AppendUint32(make([]byte, 8), opcode))
				must(t, err)
			}
			for i, want := range c.want {
				if got := <-w.opcodes; got != want {
					t.Errorf("packet %d of %v is %d, want %d", i, c.written, got, want)
				}
			}
		})
	}
}
