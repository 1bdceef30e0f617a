// Command protogen compiles .proto files and feeds them to Go's generators, so that
// regenerating needs nothing but Go. Run it from the module's root.
package main

import (
	"bytes"
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/exec"

	"github.com/bufbuild/protocompile"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/pluginpb"
)

func main() {
	check := flag.Bool("check", false, "fail if a generated file is out of date, and write nothing")
	flag.Parse()
	if err := generate(context.Background(), flag.Args(), *check); err != nil {
		log.Fatal(err)
	}
}

func generate(ctx context.Context, sources []string, check bool) error {
	request, err := compile(ctx, sources)
	if err != nil {
		return err
	}
	for _, generator := range []string{"protoc-gen-go", "protoc-gen-go-grpc"} {
		command := exec.CommandContext(ctx, "go", "tool", generator)
		command.Stdin, command.Stderr = bytes.NewReader(request), os.Stderr
		output, err := command.Output()
		if err != nil {
			return fmt.Errorf("%s: %w", generator, err)
		}
		var response pluginpb.CodeGeneratorResponse
		if err := proto.Unmarshal(output, &response); err != nil {
			return err
		}
		if response.Error != nil {
			return errors.New(response.GetError())
		}
		for _, file := range response.GetFile() {
			if current, _ := os.ReadFile(file.GetName()); string(current) == file.GetContent() {
				continue
			}
			if check {
				return fmt.Errorf("%s is out of date; run `make generate`", file.GetName())
			}
			if err := os.WriteFile(file.GetName(), []byte(file.GetContent()), 0o644); err != nil {
				return err
			}
		}
	}
	return nil
}

func compile(ctx context.Context, sources []string) ([]byte, error) {
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(&protocompile.SourceResolver{})}
	files, err := compiler.Compile(ctx, sources...)
	if err != nil {
		return nil, err
	}
	request := &pluginpb.CodeGeneratorRequest{FileToGenerate: sources, Parameter: new("paths=source_relative")}
	seen := map[string]bool{}
	var addWithImports func(protoreflect.FileDescriptor)
	addWithImports = func(file protoreflect.FileDescriptor) {
		if seen[file.Path()] {
			return
		}
		seen[file.Path()] = true
		for i := range file.Imports().Len() {
			addWithImports(file.Imports().Get(i).FileDescriptor)
		}
		request.ProtoFile = append(request.ProtoFile, protodesc.ToFileDescriptorProto(file))
	}
	for _, file := range files {
		addWithImports(file)
	}
	return proto.Marshal(request)
}
