package fileformat

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/silt/silt/internal/base/fault"
	"github.com/silt/silt/internal/dlt/normalize"
)

func readTar(ctx context.Context, n *normalize.Normalizer, c content, o Options) error {
	a, err := newArchive(c.Name, c.source.total.Load, o)
	if err != nil {
		return err
	}
	source := &tarSource{r: c.r}
	for members := tar.NewReader(source); ; {
		header, err := members.Next()
		switch {
		case ctx.Err() != nil:
			return ctx.Err()
		case err == io.EOF && !source.ended:
			if err := source.checkRest(); err != nil {
				return fmt.Errorf("%s: %w", c.Name, err)
			}
			return a.finish(n)
		case err != nil && !errors.Is(err, tar.ErrInsecurePath): // No name is used as a path.
			return fmt.Errorf("%s: %w", c.Name, source.explain(err))
		case header.Typeflag == tar.TypeReg, header.Typeflag == tar.TypeGNUSparse, header.Typeflag == tar.TypeCont:
			open := func() (io.Reader, error) { return explained{members, source.explain}, nil }
			if err := a.read(ctx, n, strings.ToValidUTF8(header.Name, "\ufffd"), open); err != nil {
				return err
			}
		}
	}
}

// tarSource notes how its reader ends, since package tar accepts a file that is cut between two members.
type tarSource struct {
	r       io.Reader
	ended   bool
	failure error
}

func (s *tarSource) Read(p []byte) (int, error) {
	n, err := s.r.Read(p)
	if err == io.EOF {
		s.ended = n < len(p)
	} else if err != nil {
		s.failure = err
	}
	return n, err
}

func (s *tarSource) explain(err error) error {
	switch {
	case s.failure != nil:
		return s.failure
	case s.ended:
		return fault.Dataf("the tar archive ends early; the file has been cut short")
	}
	return fault.Dataf("the tar archive is corrupt: %v", err)
}

// checkRest reads what follows the archive's end, and with that the checksum of its compression.
func (s *tarSource) checkRest() error {
	for block := make([]byte, 32<<10); ; {
		n, err := s.r.Read(block)
		switch {
		case len(bytes.TrimLeft(block[:n], "\x00")) > 0:
			return fault.Dataf("more data follows the end of the tar archive; if it is several archives joined, load them one by one")
		case err == io.EOF:
			return nil
		case err != nil:
			return err
		}
	}
}
