package codec

import (
	"encoding/base64"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"

	"github.com/bufbuild/protocompile/parser"
	"github.com/bufbuild/protocompile/reporter"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/reflect/protoregistry"
	"google.golang.org/protobuf/types/descriptorpb"
	// A schema imports these without a reference.
	_ "google.golang.org/protobuf/types/known/anypb"
	_ "google.golang.org/protobuf/types/known/durationpb"
	_ "google.golang.org/protobuf/types/known/emptypb"
	_ "google.golang.org/protobuf/types/known/fieldmaskpb"
	_ "google.golang.org/protobuf/types/known/structpb"
	_ "google.golang.org/protobuf/types/known/timestamppb"
	_ "google.golang.org/protobuf/types/known/wrapperspb"

	"github.com/silt/silt/internal/base/fault"
)

// builtIn has the common ones of the other files that a registry knows by itself.
var builtIn = map[string]string{
	"confluent/type/decimal.proto": "package confluent.type; message Decimal { bytes value = 1; uint32 precision = 2; int32 scale = 3; }",
	"google/type/date.proto":       "package google.type; message Date { int32 year = 1; int32 month = 2; int32 day = 3; }",
	"google/type/timeofday.proto":  "package google.type; message TimeOfDay { int32 hours = 1; int32 minutes = 2; int32 seconds = 3; int32 nanos = 4; }",
	"google/type/money.proto":      "package google.type; message Money { string currency_code = 1; int64 units = 2; int32 nanos = 3; }",
	"google/type/latlng.proto":     "package google.type; message LatLng { double latitude = 1; double longitude = 2; }",
	"google/type/decimal.proto":    "package google.type; message Decimal { string value = 1; }",
}

// protoFile is a compiled schema, with the layouts of the messages that records have named.
type protoFile struct {
	file    protoreflect.FileDescriptor
	layouts map[protoreflect.FullName]*protoLayout
	warn    func(string)
}

// compileProto uses only protocompile's parser. Its linker would slow every start of the program, and is needed only for options.
func compileProto(text string, references []reference, warn func(string)) (*protoFile, error) {
	files := new(protoregistry.Files)
	var file protoreflect.FileDescriptor
	for _, r := range append(slices.Clip(references), reference{"the schema", text}) {
		var err error
		if file, err = addProto(files, r); err != nil {
			return nil, fault.Dataf("the Protobuf schema cannot be used: %v", err)
		}
	}
	return &protoFile{file, map[protoreflect.FullName]*protoLayout{}, warn}, nil
}

func addProto(files *protoregistry.Files, r reference) (protoreflect.FileDescriptor, error) {
	if file, err := files.FindFileByPath(r.name); err == nil {
		return file, nil
	}
	described, err := parseProto(r)
	if err != nil {
		return nil, err
	}
	for _, path := range described.Dependency {
		if _, err := files.FindFileByPath(path); err == nil {
			continue
		}
		if text, ok := builtIn[path]; ok {
			_, err = addProto(files, reference{path, `syntax = "proto3"; ` + text})
		} else if linked, missing := protoregistry.GlobalFiles.FindFileByPath(path); missing == nil {
			err = files.RegisterFile(linked)
		}
		if err != nil {
			return nil, err
		}
	}
	// An import that only defines options need not be there.
	file, err := protodesc.FileOptions{AllowUnresolvable: true}.New(described, files)
	if err != nil {
		return nil, err
	}
	return file, files.RegisterFile(file)
}

// parseProto takes source text, or a descriptor in base64, as some clients register it.
func parseProto(r reference) (*descriptorpb.FileDescriptorProto, error) {
	if raw, err := base64.StdEncoding.DecodeString(r.text); err == nil {
		described := new(descriptorpb.FileDescriptorProto)
		err := proto.Unmarshal(raw, described)
		described.Name = &r.name
		return described, err
	}
	handler := reporter.NewHandler(nil)
	tree, err := parser.Parse(r.name, strings.NewReader(r.text), handler)
	if err != nil {
		return nil, err
	}
	result, err := parser.ResultFromAST(tree, true, handler)
	if err != nil {
		return nil, err
	}
	if tree.Edition != nil && (strings.Contains(r.text, "field_presence") || strings.Contains(r.text, "message_encoding")) {
		return nil, fmt.Errorf("%s sets field_presence or message_encoding, which silt does not read", r.name)
	}
	return result.FileDescriptorProto(), nil
}

// message reads the indexes that choose a message of the file, and returns what follows them.
func (f *protoFile) message(data []byte) (*protoLayout, []byte, error) {
	next := func() int64 {
		n, size := binary.Varint(data)
		if size <= 0 {
			return -1
		}
		data = data[size:]
		return n
	}
	count, choices := next(), f.file.Messages()
	var chosen protoreflect.MessageDescriptor
	// A count of zero stands for the first message.
	for i := int64(0); i < max(count, 1); i++ {
		index := count
		if count > 0 {
			index = next()
		}
		if index < 0 || index >= int64(choices.Len()) {
			return nil, nil, fault.Dataf("its indexes name no message of its Protobuf schema")
		}
		chosen = choices.Get(int(index))
		choices = chosen.Messages()
	}
	if f.layouts[chosen.FullName()] == nil {
		layout, err := newProtoLayout(chosen, f.warn)
		if err != nil {
			return nil, nil, err
		}
		f.layouts[chosen.FullName()] = layout
	}
	return f.layouts[chosen.FullName()], data, nil
}
