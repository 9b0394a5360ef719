package main

import (
	"errors"
	"os"
	"unsafe"

	"golang.org/x/sys/unix"
)

// mapFile returns a T that lives in a sparse file, shared by every process that
// maps it. What one stores there survives its SIGKILL, and costs no system call.
// T must have no pointers.
func mapFile[T any](path string) (value *T, err error) {
	file, err := os.OpenFile(path, os.O_RDWR|os.O_CREATE, 0o600)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	size := unsafe.Sizeof(*value)
	if err := file.Truncate(int64(size)); err != nil {
		return nil, err
	}
	memory, err := unix.MmapPtr(int(file.Fd()), 0, nil, size, unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	return (*T)(memory), err
}

// discardFile unmaps and removes what mapFile made.
func discardFile[T any](value *T, path string) error {
	return errors.Join(unix.MunmapPtr(unsafe.Pointer(value), unsafe.Sizeof(*value)), os.Remove(path))
}
