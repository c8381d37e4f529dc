// The solver's end of the foamrl bridge: the Function1 `foamrlAction` and the function object
// `foamrlBridge`. bridge.py is the other end, and describes the messages.
//
// SPDX-License-Identifier: GPL-3.0-or-later

#include "Function1.H"
#include "addToRunTimeSelectionTable.H"
#include "cellPointWeight.H"
#include "forces.H"
#include "interpolationCellPoint.H"
#include "volFields.H"

#include <cerrno>
#include <fcntl.h>
#include <poll.h>
#include <thread>
#include <unistd.h>

namespace Foam
{
namespace
{

// The ramp of the present control interval. Boundary conditions evaluate it several times a step.
struct
{
    scalar start = 0;
    scalar duration = 1;
    scalarField from;
    scalarField to;
} ramp;


// The two named pipes. Only the master rank opens them.
class Channel
{
    int commands_ = -1;
    int readings_ = -1;

    static int connect(const fileName& path, const int mode)
    {
        // Without O_NONBLOCK this would wait for ever if Python had already gone.
        const int fd = ::open(path.c_str(), mode | O_NONBLOCK | O_CLOEXEC);
        if (fd < 0)
        {
            FatalErrorInFunction << "foamrl is not listening on " << path << exit(FatalError);
        }
        ::fcntl(fd, F_SETFL, 0);
        return fd;
    }

    template<class Call, class Byte>
    static void transfer(Call call, const int fd, Byte* bytes, size_t size)
    {
        while (size)
        {
            const ssize_t done = call(fd, bytes, size);
            if (done < 0 && errno == EINTR) continue;
            if (done <= 0) ::_exit(1);
            bytes += done;
            size -= done;
        }
    }

public:

    explicit Channel(const fileName& folder)
    {
        if (!Pstream::master()) return;
        commands_ = connect(folder/"commands.pipe", O_RDONLY);
        readings_ = connect(folder/"readings.pipe", O_WRONLY);

        // End with Python, even in the middle of a long time step.
        std::thread([fd = commands_]
        {
            pollfd hangUp{fd, 0, 0};
            while (::poll(&hangUp, 1, -1) < 1) {}
            ::_exit(1);
        }).detach();
    }

    void send(const UList<double>& values) const
    {
        if (!Pstream::master()) return;
        const double count = values.size();
        transfer(::write, readings_, reinterpret_cast<const char*>(&count), sizeof(count));
        transfer(::write, readings_, values.cdata_bytes(), values.size_bytes());
    }

    List<double> receive(const label count) const
    {
        List<double> values(count);
        if (Pstream::master()) transfer(::read, commands_, values.data_bytes(), values.size_bytes());
        Pstream::broadcast(values);
        return values;
    }
};


// Fields at fixed points. Each point belongs to one rank, and reads zero on the others.
class Sample
{
    const fvMesh& mesh_;
    wordList fields_;
    PtrList<cellPointWeight> weights_;

    template<class Type>
    bool append(const word& name, DynamicList<double>& message) const
    {
        const auto* field = mesh_.findObject<GeometricField<Type, fvPatchField, volMesh>>(name);
        if (!field) return false;

        const interpolationCellPoint<Type> interpolator(*field);
        Field<Type> values(weights_.size(), Zero);
        forAll(weights_, i)
        {
            if (weights_.set(i)) values[i] = interpolator.interpolate(weights_[i]);
        }
        Pstream::listCombineGather(values, plusEqOp<Type>());
        for (direction d = 0; d < pTraits<Type>::nComponents; ++d)
        {
            for (const Type& value : values) message.append(component(value, d));
        }
        return true;
    }

public:

    // Appends to `inside` whether each point lies in the mesh.
    Sample(const fvMesh& mesh, const dictionary& dict, DynamicList<double>& inside)
    :
        mesh_(mesh),
        fields_(dict.get<wordList>("fields"))
    {
        const pointField points(dict.get<List<point>>("points"));
        (void)mesh.tetBasePtIs();

        labelList cells(points.size());
        labelList owners(points.size());
        forAll(points, i)
        {
            cells[i] = mesh.findCell(points[i]);
            owners[i] = cells[i] < 0 ? -1 : Pstream::myProcNo();
        }
        Pstream::listCombineReduce(owners, maxEqOp<label>());

        weights_.resize(points.size());
        forAll(points, i)
        {
            if (owners[i] == Pstream::myProcNo())
            {
                weights_.set(i, new cellPointWeight(mesh, points[i], cells[i]));
            }
            inside.append(owners[i] >= 0);
        }
    }

    void append(DynamicList<double>& message) const
    {
        for (const word& name : fields_)
        {
            if (!append<scalar>(name, message) && !append<vector>(name, message))
            {
                FatalErrorInFunction
                    << "There is no field " << name << " to sample. The solver has "
                    << flatOutput(mesh_.sortedNames<volScalarField>()) << " and "
                    << flatOutput(mesh_.sortedNames<volVectorField>()) << exit(FatalError);
            }
        }
    }
};

} // End anonymous namespace


class foamrlAction : public Function1<scalar>
{
    label component_;

public:

    TypeName("foamrlAction");

    foamrlAction(const word& name, const dictionary& dict, const objectRegistry* obr = nullptr)
    :
        Function1<scalar>(name, dict, obr),
        component_(dict.get<label>("component"))
    {}

    tmp<Function1<scalar>> clone() const override
    {
        return tmp<Function1<scalar>>(new foamrlAction(*this));
    }

    scalar value(const scalar time) const override
    {
        if (component_ >= ramp.to.size()) return 0;
        const scalar share = min(max((time - ramp.start)/ramp.duration, scalar(0)), scalar(1));
        return (1 - share)*ramp.from[component_] + share*ramp.to[component_];
    }

    // Written fields point to one small file, so that replacing it with a table makes the case stock.
    void writeData(Ostream& os) const override
    {
        os.beginBlock(this->name());
        os << indent << "#include \"<constant>/action" << component_ << "\"" << nl;
        os.endBlock();
    }
};

makeScalarFunction1(foamrlAction);


class foamrlBridge : public functionObjects::forces
{
    enum Command { ADVANCE, WRITE, STOP };

    Channel channel_;
    PtrList<Sample> samples_;

    void exchange()
    {
        calcForcesMoments();
        DynamicList<double> message;
        message.append(time_.value());
        message.append(gMax(mag(lookupObject<volVectorField>(UName_).primitiveField())));
        for (const scalar part : forceEff()) message.append(part);
        for (const scalar part : momentEff()) message.append(part);
        for (const Sample& sample : samples_) sample.append(message);

        // The control loop acts on the clock, which function objects hold as const.
        Time& clock = const_cast<Time&>(time_);
        for (;;)
        {
            channel_.send(message);
            const List<double> order(channel_.receive(1 + ramp.to.size()));
            if (order[0] == WRITE)
            {
                clock.writeNow();
                continue;
            }
            if (order[0] == STOP) clock.setEndTime(clock.value());

            ramp.start = time_.value();
            ramp.from = ramp.to;
            forAll(ramp.to, i) ramp.to[i] = order[1 + i];
            return;
        }
    }

public:

    TypeName("foamrlBridge");

    foamrlBridge(const word& name, const Time& runTime, const dictionary& dict)
    :
        forces(name, runTime, dict),
        channel_(runTime.globalPath())
    {
        for (const wordRe& patch : dict.get<wordRes>("patches"))
        {
            if (mesh_.boundaryMesh().indices(patch).empty())
            {
                FatalErrorInFunction
                    << "There is no patch " << patch << ". The mesh has "
                    << flatOutput(mesh_.boundaryMesh().names()) << exit(FatalError);
            }
        }

        DynamicList<double> inside;
        for (const entry& sample : dict.subDict("samples"))
        {
            samples_.append(new Sample(mesh_, sample.dict(), inside));
        }
        channel_.send(inside);

        ramp.duration = dict.get<scalar>("interval");
        ramp.to.resize(dict.get<label>("actions"), 0);
        exchange();
    }

    bool execute() override
    {
        if (time_.value() > ramp.start + ramp.duration - 0.5*time_.deltaTValue()) exchange();
        return true;
    }

    bool write() override { return true; }
};

defineTypeNameAndDebug(foamrlBridge, 0);
addToRunTimeSelectionTable(functionObject, foamrlBridge, dictionary);

} // End namespace Foam
