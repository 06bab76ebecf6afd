package   main
import ("strings";"fmt")
type order struct{name string; count int}
func main( ){ for i,o:=range []order{{"tea",3},{"milk",1}}{fmt.Println(i,strings.ToUpper(o.name))}
if true{return}}
