package httplock_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strconv"
	"sync/atomic"
	"testing"
)

// BenchmarkRoute echoes a body over a real socket, with a new key for each request.
func BenchmarkRoute(b *testing.B) {
	echo := func(w http.ResponseWriter, r *http.Request) { must(w.Write(must(io.ReadAll(r.Body)))) }
	plain := http.NewServeMux()
	plain.HandleFunc("/{id}", echo)
	for _, size := range []int{16, 64 << 10} {
		run := func(name string, handler http.Handler) {
			b.Run(fmt.Sprintf("body=%d/%s", size, name), func(b *testing.B) {
				server, body := serve(b, handler), make([]byte, size)
				var id atomic.Int64
				b.ReportAllocs()
				b.SetParallelism(8)
				b.RunParallel(func(pb *testing.PB) {
					client := &http.Client{Transport: &http.Transport{}}
					defer client.CloseIdleConnections()
					for pb.Next() {
						resp := must(client.Post(server.URL+"/"+strconv.FormatInt(id.Add(1), 10), "text/plain", bytes.NewReader(body))) //nolint:bodyclose // it cannot see through must
						must(io.Copy(io.Discard, resp.Body))
						if _ = resp.Body.Close(); resp.StatusCode != http.StatusOK {
							b.Error(resp.Status)
						}
					}
				})
			})
		}
		run("unguarded", plain)
		run("guarded", newRig().route(echo))
	}
}
