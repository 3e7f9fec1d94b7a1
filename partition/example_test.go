package partition_test

import (
	"fmt"
	"log"

	"github.com/apache/arrow-go/v18/arrow/array"
	"github.com/apache/arrow-go/v18/arrow/memory"

	"github.com/silt/silt/partition"
)

// This finds the folder that a row goes to.
func ExampleSpec() {
	cities := array.NewStringBuilder(memory.DefaultAllocator)
	cities.Append("Lisbon")

	spec, err := partition.ParseSpec("truncate(3, city)")
	if err != nil {
		log.Fatal(err)
	}
	column, err := spec.Apply(cities.NewArray())
	if err != nil {
		log.Fatal(err)
	}
	value, err := partition.Format(column, 0)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(partition.Folder([]string{spec.Column()}, []*string{value}))
	// Output: city_trunc=Lis/
}
