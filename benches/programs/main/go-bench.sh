# shellcheck shell=sh
# Go's harness, with a prebuilt test so that a run does not compile. The change hides the CPU's CRC instructions.
runs ./checksum.test -test.bench . -test.benchtime 200ms
has_file checksum_test.go << 'END'
package checksum

import (
	"hash/crc32"
	"testing"
)

func BenchmarkChecksum(b *testing.B) {
	block := make([]byte, 65536)
	b.SetBytes(int64(len(block)))
	for i := 0; i < b.N; i++ {
		crc32.ChecksumIEEE(block)
	}
}
END
build go test -c -o checksum.test checksum_test.go
change_variable GODEBUG=cpu.pclmulqdq=off
takes_harmless_edits
figure() { awk '/^BenchmarkChecksum/ { print $3 }' stdout; }
